import { type Argument, type Command, idOf } from '@slotwise/resp';

/** A subscriber that does not read, or a node that hangs, holds up a read of its channel's key for no longer. */
const LONGEST_WAIT_MS = 1000;

/**
 * The channels whose SUBSCRIBE has arrived and is not yet confirmed. Celery subscribes to the name of a result's key,
 * and without waiting reads that key on another connection. One Redis has subscribed by then. Here that takes a round
 * trip to every node, so a read of such a key waits for it, or a result published meanwhile would never be noticed.
 */
export class PendingSubscriptions {
  readonly #byChannel = new Map<string, Promise<void>>();

  mayHold({ name }: Command): boolean {
    return this.#byChannel.size > 0 && (name === 'get' || name === 'mget');
  }

  /** Notes a request's channels if it is a SUBSCRIBE, and gives the function to call once it has ended. */
  add({ name }: Command, args: Argument[]): (() => void) | undefined {
    if (name !== 'subscribe') return undefined;
    const channels = args.map(idOf);
    let resolve: () => void;
    const ended = new Promise<void>((settle) => (resolve = settle));
    const end = () => {
      clearTimeout(timer);
      for (const channel of channels) if (this.#byChannel.get(channel) === ended) this.#byChannel.delete(channel);
      resolve();
    };
    const timer = setTimeout(end, LONGEST_WAIT_MS).unref();
    for (const channel of channels) this.#byChannel.set(channel, ended);
    return end;
  }

  /** What a read has to wait for, if anything. */
  awaitedBy(command: Command, keys: Argument[]): Promise<unknown> | undefined {
    if (!this.mayHold(command)) return undefined;
    const awaited = keys.flatMap((key) => this.#byChannel.get(idOf(key)) ?? []);
    return awaited.length > 0 ? Promise.all(awaited) : undefined;
  }
}
