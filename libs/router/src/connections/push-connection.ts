import { Connection } from './connection.ts';
import type { Identity } from './handshake.ts';
import type { WriteScheduler } from './write-scheduler.ts';

const PING_EVERY_MS = 2000;

export interface PushRules {
  /** Subscribes, one channel a command, since each channel is confirmed by itself. */
  join(listener: PushConnection): Promise<unknown>;
  onPush(kind: string, parts: unknown[]): void;
}

/** A RESP3 connection that receives pushes. It pings, since silence alone would hide that it is dead. */
export class PushConnection extends Connection {
  /** Whether `join` has been called. From then on, each change of subscription must be sent to this connection too. */
  hasJoined = false;
  #pingedAt = 0;

  constructor(
    scheduler: WriteScheduler,
    identity: Omit<Identity, 'context'>,
    private readonly rules: PushRules,
  ) {
    // Pushes are decoded, whatever form the caller's replies have, and they are the same in every database.
    super(scheduler, { ...identity, context: { db: 0 } });
  }

  protected override async prepare(): Promise<void> {
    const switched = this.ask('hello', '3');
    this.hasJoined = true;
    await Promise.all([switched, this.rules.join(this)]);
  }

  override pushed([kind, ...parts]: unknown[]): void {
    const name = String(kind);
    if (name.endsWith('subscribe')) this.reply(parts);
    else this.rules.onPush(name, parts);
  }

  override checkDeadlines(now: number, soon: number): void {
    super.checkDeadlines(now, soon);
    if (!this.isOpen || !this.isIdle || now - this.#pingedAt < PING_EVERY_MS) return;
    this.#pingedAt = now;
    this.ask('ping').catch((error: Error) => this.close(error));
  }
}
