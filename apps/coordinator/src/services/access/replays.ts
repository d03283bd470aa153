import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { SlotwiseError } from '@slotwise/protocol';
import type { Logger } from 'pino';
import type { ReplayStore } from '../../store/replay-store.ts';
import type { Caller } from './access.ts';
import { hashOf } from './secrets.ts';

const IV_BYTES = 12;
const TAG_BYTES = 16;

interface Replay {
  fingerprint: string;
  answer?: unknown;
  /** The change has begun, and its answer is yet to be stored. */
  begun?: true;
}

/**
 * Makes a change once for each idempotency key. An answer may hold a new token, so it is stored sealed with the
 * caller's own secret, which the file does not hold. A failure is not stored: it may be tried again.
 */
export class Replays {
  readonly #underWay = new Map<string, Promise<Replay>>();

  constructor(
    private readonly store: ReplayStore,
    private readonly log: Logger,
  ) {}

  /** `change` calls `begin` inside the transaction of its first write. */
  async once(
    { secret }: Caller,
    key: string,
    request: unknown,
    change: (begin: () => void) => Promise<unknown>,
  ): Promise<{ answer: unknown; isReplay: boolean }> {
    if (key.length === 0 || key.length > 255) {
      throw new SlotwiseError('invalid-request', 'An Idempotency-Key has 1 to 255 characters.');
    }
    const id = hashOf('replay id', secret, key);
    const sealKey = Buffer.from(hashOf('replay seal', secret, key), 'hex');
    const fingerprint = hashOf(JSON.stringify(request));
    const stored = this.store.get(id);
    const earlier = this.#underWay.get(id) ?? (stored && unseal(stored, sealKey));
    if (earlier) return { answer: answerOf(await earlier, fingerprint), isReplay: true };

    let begun = false;
    const made = change(() => {
      begun = true;
      this.store.put(id, seal({ fingerprint, begun }, sealKey));
    }).then((answer) => ({ fingerprint, answer }));
    this.#underWay.set(id, made);
    try {
      const replay = await made;
      this.#settle(() => this.store.put(id, seal(replay, sealKey)));
      return { answer: replay.answer, isReplay: false };
    } catch (error) {
      if (begun) this.#settle(() => this.store.delete(id));
      throw error;
    } finally {
      this.#underWay.delete(id);
    }
  }

  /** The change has ended, so its answer goes out whatever happens here. */
  #settle(write: () => void): void {
    try {
      write();
    } catch (err) {
      this.log.error({ err }, 'The outcome of an idempotency key was not stored');
    }
  }
}

function answerOf(replay: Replay, fingerprint: string): unknown {
  const refuse = (why: string) => new SlotwiseError('idempotency-key-reused', why);
  if (replay.fingerprint !== fingerprint) throw refuse('This Idempotency-Key was used for another request.');
  if (!replay.begun) return replay.answer;
  throw refuse(
    'The request with this Idempotency-Key was carried out, wholly or in part, but its answer was lost. Look at the present state, and use a new key to repeat it.',
  );
}

function seal(replay: Replay, key: Buffer): Buffer {
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv('aes-256-gcm', key, iv);
  return Buffer.concat([iv, cipher.update(JSON.stringify(replay)), cipher.final(), cipher.getAuthTag()]);
}

function unseal(sealed: Buffer, key: Buffer): Replay {
  const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, IV_BYTES));
  decipher.setAuthTag(sealed.subarray(-TAG_BYTES));
  const text = Buffer.concat([decipher.update(sealed.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]);
  return JSON.parse(text.toString()) as Replay;
}
