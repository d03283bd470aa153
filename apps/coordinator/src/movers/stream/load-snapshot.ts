import { type ByteBuffer, encodeCommand, keyPlaces, RequestReader } from '@slotwise/resp';
import { FatalError } from '../../model/migration-states.ts';
import { type Connection, ignoreRefusal, keyCount, ReplyError } from '../../redis/connection.ts';
import { describeKey, keyOfId } from '../../redis/db-key.ts';
import { errorIn, startsOfReplies } from '../../redis/replies.ts';
import type { Worker } from '../../redis/worker.ts';
import { ASSERT_ROOM } from '../copy/memory-guard.ts';
import { GROUPED } from '../copy/stream-state.ts';
import type { Transfer } from '../transfer.ts';
import { type Batch, batchesIn } from './batches.ts';
import type { Expiries } from './expiries.ts';
import type { Findings, SnapshotRoute } from './snapshot-filter.ts';
import type { SnapshotThread } from './snapshot-thread.ts';
import { bytesOf } from './write-rules.ts';
import type { Spool } from '../spool.ts';

/** How many parts of one snapshot the thread may have waiting. */
const PARTS_IN_FLIGHT = 2;
const BATCHES_IN_FLIGHT = { idle: 4, serving: 1 };
/** Batches are cut before they wait, so they must not be tiny under a byte rate that may be lifted. */
const LEAST_BATCH_BYTES = 4096;
const ROOM_CHECK = encodeCommand('EVAL', ASSERT_ROOM, 0);

/**
 * Stores the moving keys of a source's snapshot on their targets. The snapshot is taken as fast as it comes, and what is
 * kept of it waits in a spool until the controls and the targets allow it to go on.
 */
export class SnapshotLoader {
  readonly #keys = { inSource: 0, seen: 0, kept: 0, stored: 0 };
  readonly #expiryChecks: Pick<Batch, 'db' | 'commands'>[] = [];
  readonly #inFlight: Promise<void>[] = [];
  #targets: Connection[] = [];

  constructor(
    private readonly transfer: Transfer,
    private readonly expiries: Expiries,
    private readonly spools: { batches: Spool; deferred: Spool },
  ) {}

  /** Resolves once the snapshot has ended, and has proved whole. */
  async receive(snapshot: AsyncIterable<Buffer>, thread: SnapshotThread, route: SnapshotRoute): Promise<void> {
    const { node, throttle, source, keySpace } = this.transfer;
    this.#keys.inSource = keyCount(await source.connection.info('keyspace'), keySpace.databases);
    const walks: Promise<Findings>[] = [];
    let [part, length, isFirst] = [thread.emptyPart(), 0, true];
    const walk = async (isLast: boolean) => {
      const limits = { keys: throttle.pageSize(), bytes: Math.max(LEAST_BATCH_BYTES, throttle.batchBytes()) };
      const bytes = part.subarray(0, length);
      const findings = thread.walk({ source: node, route: isFirst ? route : undefined, bytes, isLast, limits });
      // Its failure is met below, in its turn.
      findings.catch(() => {});
      walks.push(findings);
      while (walks.length >= (isLast ? 1 : PARTS_IN_FLIGHT)) {
        const oldest = await walks.shift()!;
        await this.#keep(oldest);
        thread.reuse(oldest);
      }
      [part, length, isFirst] = [thread.emptyPart(), 0, false];
    };
    for await (const chunk of snapshot) {
      for (let at = 0; at < chunk.length;) {
        const copied = chunk.copy(part, length, at);
        at += copied;
        if ((length += copied) === part.length) await walk(false);
      }
    }
    await walk(true);
    this.spools.batches.end();
  }

  async #keep(findings: Findings): Promise<void> {
    const { transfer, expiries } = this;
    this.#keys.seen += findings.keysSeen;
    this.#keys.kept += findings.keysKept;
    transfer.sourceHasOtherKeys = findings.hasOtherKeys;
    const { buffer, byteOffset, length } = findings.sourceBatches;
    for (const { kind, db, commands } of batchesIn(Buffer.from(buffer, byteOffset, length))) {
      if (kind === 'deletion') transfer.names.add(db, commands);
      else this.#expiryChecks.push({ db, commands: Buffer.from(commands) });
    }
    for (const [slot, id] of findings.sample) transfer.sample.add(slot, id);
    for (const [id, bytes] of findings.groupedStreams) {
      transfer.streams.set(transfer.slotOf(keyOfId(id)), keyOfId(id), { state: GROUPED, bytes, big: false });
    }
    expiries.noteKeyExpiry(findings.earliestExpiry);
    for (const [id, expiry] of findings.expiringHashes) {
      expiries.noteFieldExpiry(transfer.slotOf(keyOfId(id)), keyOfId(id), expiry);
    }
    await this.spools.batches.push(findings.batches);
  }

  /** Resolves once all that `receive` has kept is on the targets. */
  async store(targets: Worker[]): Promise<void> {
    const { workers, source } = this.transfer;
    this.#targets = await Promise.all(targets.map((target) => target.connect()));
    // Building a key is not to count as using it. Redis 7.0 lacks this command.
    await Promise.all(this.#targets.map((target) => target.call('CLIENT', 'NO-TOUCH', 'ON').catch(ignoreRefusal)));
    for (let segment; (segment = await this.spools.batches.shift());) {
      await this.#forEachBatch(segment, (batch) => this.#dispatch(batch));
    }
    await workers.all(this.#inFlight);
    for (const target of this.#targets) target.close();
    // A target drops a key whose deadline passed on the way and sends no `expired` event, so the source must.
    for (const { db, commands } of this.#expiryChecks) await source.connection.in(db).callEncoded('EXISTS', commands);
  }

  async #forEachBatch(segment: ByteBuffer, handle: (batch: Batch) => Promise<void>): Promise<void> {
    for (const batch of batchesIn(segment.lend())) await handle(batch);
    // A socket reads from the segment until its batch has been answered.
    void Promise.all(this.#inFlight).then(() => segment.release());
  }

  async #dispatch(batch: Batch): Promise<void> {
    const { deferred } = this.spools;
    switch (batch.kind) {
      case 'now':
        return this.#send(batch);
      case 'deferred':
        return deferred.push(batch.bytes);
      case 'release':
        while (!deferred.isEmpty) await this.#forEachBatch((await deferred.shift())!, (each) => this.#send(each));
    }
  }

  async #send(batch: Batch): Promise<void> {
    const { workers, throttle, node } = this.transfer;
    while (this.#inFlight.length >= BATCHES_IN_FLIGHT[throttle.serving ? 'serving' : 'idle'])
      await this.#inFlight.shift();
    await throttle.turn(node);
    throttle.spend(batch.commands.length);
    const onStored = await throttle.roomOn(this.#targets[batch.target]!.node, batch.commands.length);
    const stored = this.#storeBatch(batch).then(() => onStored?.());
    this.#inFlight.push(stored.catch((error) => workers.fail(error)));
  }

  async #storeBatch({ target, db, commands, replies, keys }: Batch): Promise<void> {
    const { transfer } = this;
    const { cluster, progress } = transfer.workers.job;
    const connection = this.#targets[target]!.in(db);
    progress.count(transfer.node, { keysRead: keys });
    const answers = await Promise.all([
      cluster.purpose === 'store' ? connection.send(ROOM_CHECK, 1) : undefined,
      connection.send(commands, replies),
    ]);
    const errors = startsOfReplies(answers[1]).map((start) => errorIn(answers[1], start));
    const failed = errors.findIndex(Boolean);
    const error = (answers[0] && errorIn(answers[0])) ?? errors[failed];
    if (error) throw refusal(connection, error, commands, failed);

    progress.count(transfer.node, { keysStored: keys, bytes: commands.length });
    const { inSource, seen, kept } = this.#keys;
    transfer.showCopied((Math.min(1, seen / inSource) * (this.#keys.stored += keys)) / kept);
  }
}

/** An error about one value would come again in any attempt, and is reported with the name of its key. */
function refusal({ node, db }: Connection, error: string, commands: Buffer, position: number): Error {
  if (!error.startsWith('ERR') || error.includes('OOM') || position < 0) {
    return new ReplyError('node-unsupported', `Node ${node} refused the copy: ${error}`, error);
  }
  const reader = new RequestReader({ bytes: Infinity, words: Infinity });
  reader.push(commands, commands.length);
  for (let index = 0; index <= position; index++) reader.next();
  const args = reader.args();
  const name = args[keyPlaces(reader.command.name, args)[0] ?? 0]!;
  return new FatalError(`Node ${node} cannot hold the key ${describeKey({ db, name: bytesOf(name) })}: ${error}`);
}
