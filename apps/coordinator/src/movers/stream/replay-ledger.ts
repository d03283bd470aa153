import { OpenCommand } from '@slotwise/resp';
import { type DbKey, idOf } from '../../redis/db-key.ts';
import { GROUPED } from '../copy/stream-state.ts';
import type { Transfer } from '../transfer.ts';
import type { Expiries } from './expiries.ts';
import type { Outcome, Write } from './replay-batch.ts';
import { CARRY_VALUES, DELETIONS, destinationOf } from './write-rules.ts';

const NAME_LIST = { names: 1000, bytes: 128 * 1024 };
const SAMPLE_EVERY = 50;

/**
 * Judges each replayed write, in the order of the stream. A write is exact if it succeeded and found its keys as they were
 * on the source. Otherwise the keys that it affects are listed for a new copy.
 */
export class ReplayLedger {
  /** Keys that are being copied by name. The copy may or may not hold a write to them that is replayed meanwhile. */
  beingCopied = new Set<string>();
  /** Keys that are being compared, each with whether it has been written since that began. */
  beingCompared = new Map<string, boolean>();
  /** For each database, the names that writes may have made. */
  readonly #names = new Map<number, OpenCommand>();
  #writes = 0;

  constructor(
    private readonly transfer: Transfer,
    private readonly expiries: Expiries,
    private readonly sourceHasFieldExpiries: boolean,
  ) {}

  record(outcome: Outcome, targetTime: number): void {
    const { write, hasFailed, missing } = outcome;
    const { name, keys, slots } = write;
    const doubtful = keys.map((key, at) => this.#isDoubtful(write, key, slots[at]!, missing[at], targetTime));
    // A target deletes a key whose new deadline has passed, and sends no `expired` event. A new copy makes the source do so.
    const isOverdue = write.keyExpiry > 0 && write.keyExpiry <= targetTime;
    const spreads = doubtful.includes(true);
    const destination = spreads ? destinationOf(name, keys.length) : undefined;
    for (const [at, key] of keys.entries()) {
      const slot = slots[at]!;
      if (hasFailed || isOverdue || doubtful[at] || (spreads && (destination ?? at) === at)) {
        this.transfer.staleKeys.set(slot, key, true);
      }
      if (this.beingCompared.size > 0 && this.beingCompared.has(idOf(key))) this.beingCompared.set(idOf(key), true);
      if (DELETIONS.has(name)) continue;
      if (missing[at] !== false) this.#noteName(key);
      if (this.#writes++ % SAMPLE_EVERY === 0) this.transfer.sample.add(slot, idOf(key));
    }
    this.#followValue(write);
  }

  /** Adds the keys that writes may have made to those that clean-up deletes by name. */
  flushNames(): void {
    for (const [db, names] of this.#names) if (names.count > 0) this.transfer.names.add(db, ...names.lend());
  }

  #noteName({ db, name }: DbKey): void {
    let names = this.#names.get(db);
    if (!names) this.#names.set(db, (names = new OpenCommand('UNLINK')));
    names.add(name);
    if (names.count >= NAME_LIST.names || names.length >= NAME_LIST.bytes) this.flushNames();
  }

  #isDoubtful(write: Write, key: DbKey, slot: number, wasMissing: boolean | undefined, time: number): boolean {
    const { transfer, expiries } = this;
    if (transfer.awaitsCopy(key, slot) || (this.beingCopied.size > 0 && this.beingCopied.has(idOf(key)))) return true;
    if (!write.readsKeys) return false;
    const mayBeLost = transfer.workers.job.cluster.purpose === 'cache' || expiries.mayHaveLostKeys(time);
    return (wasMissing === true && mayBeLost) || expiries.mayHaveLostFields(write.name, slot, key, time);
  }

  /** Keeps track of which keys have expiries, expiring fields and consumer groups. */
  #followValue({ name, keys, slots, encoded, readsKeys, keyExpiry, fieldExpiry }: Write): void {
    const { expiries } = this;
    const { streams } = this.transfer;
    const [key, slot] = [keys.at(-1)!, slots.at(-1)!];
    expiries.noteKeyExpiry(keyExpiry);
    if (fieldExpiry < Infinity) expiries.noteFieldExpiry(slot, key, fieldExpiry);
    if (name === 'xgroup' && !streams.has(slot, key)) streams.set(slot, key, { state: GROUPED, bytes: 0, big: false });
    if (name === 'xgroup' && streams.get(slot, key)!.state !== GROUPED) streams.get(slot, key)!.state = GROUPED;
    if (!readsKeys) {
      expiries.forgetFields(slot, key);
      if (streams.size > 0) streams.delete(slot, idOf(key));
    }
    if (!CARRY_VALUES.has(name)) return;
    if (encoded === undefined) {
      // The value comes from somewhere that is not followed, so anything in it may expire at any time.
      expiries.noteKeyExpiry(0);
      if (this.sourceHasFieldExpiries) expiries.noteFieldExpiry(slot, key, 0);
      return;
    }
    expiries.noteFieldExpiry(slot, key, expiries.fieldExpiryOf(slots[0]!, keys[0]!));
    const stream = streams.get(slots[0]!, keys[0]!);
    if (stream) streams.set(slot, key, { ...stream });
  }
}
