import { parseSlots } from '@slotwise/placement';

interface Handover {
  node: string;
  version: number;
  slots: Set<number>;
}

interface HeldMessage {
  handover: Handover;
  /** Of two messages on one channel, the earlier one never has the higher rank. */
  rank: number;
  deliver: () => void;
}

/**
 * Keeps a channel's messages in order while its slot moves, though they come on two connections. A target announces a
 * handover among its messages, once the source has been fenced. What it sends after that waits until the other nodes
 * have been heard out.
 */
export class MessageOrder {
  #handovers: Handover[] = [];
  #held: HeldMessage[] = [];
  /** Resolves when the messages that are held now have been delivered. */
  released: Promise<unknown> | undefined;

  /** `othersHeard` resolves after every message that the other nodes have sent by now. */
  hold(node: string, version: number, incoming: string, othersHeard: Promise<unknown>): void {
    const handover = { node, version, slots: new Set(parseSlots(incoming)) };
    this.#handovers.push(handover);
    this.released = Promise.all([this.released, othersHeard]).then(() => this.#release(handover));
  }

  hear(node: string, slotOf: () => number, deliver: () => void): void {
    const handover = this.#handovers.findLast((each) => each.node === node);
    if (handover === undefined) return deliver();
    const slot = slotOf();
    const isIncoming = this.#handovers.some((each) => each.node === node && each.slots.has(slot));
    this.#held.push({ handover, rank: 2 * handover.version + Number(isIncoming), deliver });
  }

  /** A source may be taking other slots at the same time, so its earlier messages may be held too. */
  #release(done: Handover): void {
    this.#handovers = this.#handovers.filter((each) => each !== done);
    const isDue = ({ handover, rank }: HeldMessage) => handover === done || rank <= 2 * done.version;
    const due = this.#held.filter(isDue).sort((a, b) => a.rank - b.rank);
    this.#held = this.#held.filter((message) => !isDue(message));
    for (const { deliver } of due) deliver();
  }
}
