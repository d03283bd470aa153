import { type ByteBuffer, encodeCommand } from '@slotwise/resp';
import { errorIn } from './replies.ts';
import type { Wire } from './wire.ts';

interface Held {
  db: number;
  send(): void;
  fail(refusal: Error): void;
}

/**
 * Sends commands for several databases down one wire, in the order in which they come. Nothing follows a SELECT until
 * that has succeeded, because a command behind a refused one would run in another database.
 */
export class Selector {
  #db = 0;
  readonly #held: Held[] = [];

  constructor(
    private readonly wire: Wire,
    private readonly refusal: (reply: string, db: number) => Error,
  ) {}

  /** Answers as `Wire.send`. Held or not, an answer takes the same steps, so callers resume in the order of their calls. */
  send(db: number, commands: Buffer, replies: number, into?: ByteBuffer): Promise<Buffer | undefined> {
    return new Promise((resolve, fail) => {
      const send = () => void this.wire.send(commands, replies, into).then(resolve);
      if (this.#held.length === 0 && db === this.#db) send();
      else if (this.#held.push({ db, send, fail }) === 1) void this.#sendHeld();
    });
  }

  async #sendHeld(): Promise<void> {
    const held = this.#held;
    while (held.length > 0) {
      const { db } = held[0]!;
      const reply = db === this.#db ? undefined : await this.wire.send(encodeCommand('SELECT', db), 1);
      const error = reply && errorIn(reply);
      if (!error) this.#db = db;
      const others = held.findIndex((each) => each.db !== db);
      for (const each of held.splice(0, others < 0 ? held.length : others)) {
        if (error) each.fail(this.refusal(error, db));
        else each.send();
      }
    }
  }
}
