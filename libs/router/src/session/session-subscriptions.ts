import { type Argument, type Command, Frame, idOf, pushFrame } from '@slotwise/resp';
import { Subscriptions } from '../commands/subscriptions.ts';
import { Call } from '../connections/call.ts';
import type { Engine } from '../engine.ts';
import { ignore } from '../errors.ts';
import type { ClientState } from './session-state.ts';

type Kind = 'subscribe' | 'psubscribe' | 'ssubscribe';

/**
 * One connection's subscriptions. It listens to the nodes on connections of its own, so that PUBLISH and PUBSUB count
 * it as one Redis would.
 */
export class SessionSubscriptions {
  /** The names that the client has been told it is subscribed to, by their ids. */
  readonly #names: Record<Kind, Map<string, Argument>> = {
    subscribe: new Map(),
    psubscribe: new Map(),
    ssubscribe: new Map(),
  };
  readonly #upstream: Subscriptions;
  /** Messages that arrived during a change. They are written after its confirmations, if they are still wanted. */
  #early: [Kind, Buffer[]][] | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly client: ClientState,
    private readonly push: (frame: Frame) => void,
  ) {
    this.#upstream = new Subscriptions(engine, {
      onMessage: (channel, message, pattern) =>
        pattern
          ? this.#deliver('psubscribe', [pattern, channel, message])
          : this.#deliver('subscribe', [channel, message]),
      onShardMessage: (channel, message) => this.#deliver('ssubscribe', [channel, message]),
    });
    engine.on('map', this.#applyMap);
  }

  readonly #applyMap = () => this.#upstream.applyMap();

  get isEmpty(): boolean {
    return Object.values(this.#names).every((names) => names.size === 0);
  }

  #deliver(kind: Kind, parts: Buffer[]): void {
    if (!this.#names[kind].has(idOf(parts[0]!))) return void this.#early?.push([kind, parts]);
    this.push(pushFrame([kind.replace('subscribe', 'message'), ...parts], this.client.context.protocol));
  }

  /** Runs SUBSCRIBE or one of its relatives, and writes a confirmation for each name. Nothing else may be under way. */
  async change(command: Command, args: Argument[]): Promise<void> {
    const kind = command.name.replace('un', '') as Kind;
    const early: [Kind, Buffer[]][] = (this.#early = []);
    try {
      await this.#upstream.change(new Call(command, args, 'bytes', ignore, ignore));
    } finally {
      this.#early = undefined;
    }
    const names = this.#names[kind];
    const changed = args.length > 0 ? args : [...names.values()];
    for (const name of changed) {
      if (kind === command.name) names.set(idOf(name), name);
      else names.delete(idOf(name));
      this.#confirm(command, kind, name);
    }
    if (changed.length === 0) this.#confirm(command, kind, null);
    for (const message of early) this.#deliver(...message);
  }

  #confirm(command: Command, kind: Kind, name: Argument | null): void {
    const { subscribe, psubscribe, ssubscribe } = this.#names;
    const count = kind === 'ssubscribe' ? ssubscribe.size : subscribe.size + psubscribe.size;
    this.push(pushFrame([command.name, name, count], this.client.context.protocol));
  }

  close(): void {
    this.engine.off('map', this.#applyMap);
    this.#upstream.close();
  }
}
