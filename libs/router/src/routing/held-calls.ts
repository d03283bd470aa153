import type { Call } from '../connections/call.ts';

/** A queue that has lasted this long is a stall. A shorter one is a burst, which the application's own memory bounds. */
const STALL_MS = 250;

interface Queue {
  size: number;
  since: number;
}

/** The calls that cannot be sent yet, and how many wait for each node. */
export class HeldCalls {
  #calls: Call[] = [];
  #queues = new Map<string, Queue>();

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

  add(call: Call, node: string, now: number): void {
    call.since ||= now;
    this.#calls.push(call);
    const queue = this.#queues.get(node);
    if (!queue) return void this.#queues.set(node, { size: 1, since: call.since });
    queue.size++;
    queue.since = Math.min(queue.since, call.since);
  }

  hasAnySince(time: number): boolean {
    return [...this.#queues.values()].some((queue) => queue.since <= time);
  }

  /** Takes every call. A refused call was issued before those that were held meanwhile, and so comes before them. */
  takeAll(): Call[] {
    const calls = this.#calls.filter((call) => !call.settled).sort((a, b) => a.order - b.order);
    this.#calls = [];
    this.#queues = new Map();
    return calls;
  }
}
