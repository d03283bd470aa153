import type { Call } from '../connections/call.ts';
import { SlotSet } from './slot-set.ts';

/** `maxQueuedCommands` applies only to a queue that is this old, so that a short burst of calls is never refused. */
const STALL_MS = 250;

interface Queue {
  size: number;
  since: number;
}

/** The calls that cannot be sent yet, and how many wait for each node. */
export class HeldCalls {
  #calls: Call[] = [];
  #queues = new Map<string, Queue>();
  #slots = new SlotSet();

  get size(): number {
    return this.#calls.length;
  }

  get nodes(): string[] {
    return [...this.#queues.keys()];
  }

  isFull(node: string, limit: number, now: number): boolean {
    const queue = this.#queues.get(node);
    return queue !== undefined && queue.size >= limit && now - queue.since >= STALL_MS;
  }

  /** Whether a call would overtake a held one on its slots. */
  overlaps(call: Call): boolean {
    return this.#slots.overlaps(call);
  }

  add(call: Call, node: string, now: number): void {
    call.since ||= now;
    this.#calls.push(call);
    this.#slots.add(call);
    const queue = this.#queues.get(node);
    if (!queue) return void this.#queues.set(node, { size: 1, since: call.since });
    queue.size++;
    queue.since = Math.min(queue.since, call.since);
  }

  hasAnySince(time: number): boolean {
    return [...this.#queues.values()].some((queue) => queue.since <= time);
  }

  /** Removes the calls that `isChosen` picks. */
  take(isChosen: (call: Call) => boolean, nodeOf: (call: Call) => string): Call[] {
    if (!this.#calls.some(isChosen)) return [];
    const all = this.takeAll();
    for (const call of all) if (!isChosen(call)) this.add(call, nodeOf(call), call.since);
    return all.filter(isChosen);
  }

  /** Removes every call, in the order of issue. A refused call thus comes before those that were held meanwhile. */
  takeAll(): Call[] {
    const calls = this.#calls.filter((call) => !call.settled).sort((a, b) => a.order - b.order);
    this.#calls = [];
    this.#queues = new Map();
    this.#slots = new SlotSet();
    return calls;
  }
}
