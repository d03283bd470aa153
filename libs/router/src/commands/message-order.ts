import { parseSlots } from '@slotwise/placement';

interface Handover {
  node: string;
  version: number;
  slots: Set<number>;
}

interface HeldMessage {
  handover: Handover;
  /** Held messages are delivered by rising rank, which keeps each channel's messages in order. */
  rank: number;
  deliver: () => void;
}

/**
 * Keeps a channel's messages in order while its slot moves, although they arrive from two nodes. The target publishes a
 * handover notice once the source has been fenced. Its later messages are held until the other nodes' earlier messages
 * have all been received.
 */
export class MessageOrder {
  #handovers: Handover[] = [];
  #held: HeldMessage[] = [];
  /** Resolves when the messages that are held now have been delivered. */
  released: Promise<unknown> | undefined;

  /** Holds the node's messages until `othersReceived` says that the other nodes' messages so far have arrived. */
  hold(node: string, version: number, incoming: string, othersReceived: Promise<unknown>): void {
    const handover = { node, version, slots: new Set(parseSlots(incoming)) };
    this.#handovers.push(handover);
    this.released = Promise.all([this.released, othersReceived]).then(() => this.#release(handover));
  }

  receive(node: string, slotOf: () => number, deliver: () => void): void {
    const handover = this.#handovers.findLast((each) => each.node === node);
    if (handover === undefined) return deliver();
    const slot = slotOf();
    const isIncoming = this.#handovers.some((each) => each.node === node && each.slots.has(slot));
    this.#held.push({ handover, rank: 2 * handover.version + Number(isIncoming), deliver });
  }

  /** Delivers a handover's messages, after any earlier ones from a source that is itself the target of another move. */
  #release(done: Handover): void {
    this.#handovers = this.#handovers.filter((each) => each !== done);
    const isDue = ({ handover, rank }: HeldMessage) => handover === done || rank <= 2 * done.version;
    const due = this.#held.filter(isDue).sort((a, b) => a.rank - b.rank);
    this.#held = this.#held.filter((message) => !isDue(message));
    for (const { deliver } of due) deliver();
  }
}
