import { createCipheriv, createDecipheriv, randomBytes } from 'node:crypto';
import { SlotwiseError } from '@slotwise/protocol';
import type { Logger } from 'pino';
import type { IdempotencyStore, StoredIdempotencyKey } from '../../model/store.ts';
import type { Caller } from './access.ts';
import { hashOf } from './secrets.ts';

const IV_BYTES = 12;
const TAG_BYTES = 16;

interface Outcome {
  /** A hash of the request, to tell a repeat from another request with the same key. */
  fingerprint: string;
  answer?: unknown;
  /** The change has begun, and its answer is yet to be stored. */
  begun?: true;
}

/** Makes a change. It must store what `markBegun` gives in the transaction of its first write. */
type Change = (markBegun: () => StoredIdempotencyKey) => Promise<unknown>;

/**
 * Makes a change once for each idempotency key. An answer may contain a new token, so it is stored encrypted with the
 * caller's own secret, which the database does not have. A failure is not stored, so the request may be tried again.
 */
export class IdempotencyKeys {
  readonly #underWay = new Map<string, Promise<{ outcome: Outcome; isReplay: boolean }>>();

  constructor(
    private readonly store: IdempotencyStore,
    private readonly log: Logger,
  ) {}

  async once(
    { secret }: Caller,
    key: string,
    request: unknown,
    change: Change,
  ): Promise<{ answer: unknown; isReplay: boolean }> {
    if (key.length === 0 || key.length > 255) {
      throw new SlotwiseError('invalid-request', 'An Idempotency-Key has 1 to 255 characters.');
    }
    // These labels are part of the stored format.
    const id = hashOf('replay id', secret, key);
    const cipherKey = Buffer.from(hashOf('replay seal', secret, key), 'hex');
    const fingerprint = hashOf(JSON.stringify(request));
    const concurrent = this.#underWay.get(id);
    if (concurrent) return { answer: answerOf((await concurrent).outcome, fingerprint), isReplay: true };

    const attempt = this.#loadOrRun(id, cipherKey, fingerprint, change).finally(() => this.#underWay.delete(id));
    this.#underWay.set(id, attempt);
    const { outcome, isReplay } = await attempt;
    return { answer: answerOf(outcome, fingerprint), isReplay };
  }

  async #loadOrRun(id: string, cipherKey: Buffer, fingerprint: string, change: Change) {
    const stored = await this.store.get(id);
    if (stored) return { outcome: decrypt(stored, cipherKey), isReplay: true };

    // The caller must hear how the change ended even if that cannot be stored.
    const logFailure = (err: unknown) => this.log.error({ err }, 'The outcome of an idempotency key was not stored');
    let begun = false;
    try {
      const answer = await change(() => {
        begun = true;
        return { id, encrypted: encrypt({ fingerprint, begun }, cipherKey) };
      });
      const outcome = { fingerprint, answer };
      await this.store.put({ id, encrypted: encrypt(outcome, cipherKey) }).catch(logFailure);
      return { outcome, isReplay: false };
    } catch (error) {
      if (begun) await this.store.delete(id).catch(logFailure);
      throw error;
    }
  }
}

function answerOf(outcome: Outcome, fingerprint: string): unknown {
  const refuse = (why: string) => new SlotwiseError('idempotency-key-reused', why);
  if (outcome.fingerprint !== fingerprint) throw refuse('This Idempotency-Key was used for another request.');
  if (!outcome.begun) return outcome.answer;
  throw refuse(
    'The request with this Idempotency-Key was carried out, wholly or in part, but its answer was lost. Look at the present state, and use a new key to repeat it.',
  );
}

function encrypt(outcome: Outcome, key: Buffer): Buffer {
  const iv = randomBytes(IV_BYTES);
  const cipher = createCipheriv('aes-256-gcm', key, iv);
  return Buffer.concat([iv, cipher.update(JSON.stringify(outcome)), cipher.final(), cipher.getAuthTag()]);
}

function decrypt(encrypted: Buffer, key: Buffer): Outcome {
  const decipher = createDecipheriv('aes-256-gcm', key, encrypted.subarray(0, IV_BYTES));
  decipher.setAuthTag(encrypted.subarray(-TAG_BYTES));
  const text = Buffer.concat([decipher.update(encrypted.subarray(IV_BYTES, -TAG_BYTES)), decipher.final()]);
  return JSON.parse(text.toString()) as Outcome;
}
