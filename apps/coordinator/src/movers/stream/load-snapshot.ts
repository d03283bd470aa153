import { keyText } from '@slotwise/protocol';
import { keyPlaces, RequestReader } from '@slotwise/resp';
import { FatalError } from '../../model/migration-states.ts';
import { keyCount, ReplyError } from '../../redis/connection.ts';
import { keyOf } from '../../redis/key-list.ts';
import { encodeCommand, errorIn, Pipeline, splitReplies } from '../../redis/pipeline.ts';
import type { Worker } from '../../redis/worker.ts';
import { ASSERT_ROOM } from '../copy/memory-guard.ts';
import { GROUPED } from '../copy/stream-state.ts';
import type { Transfer } from '../transfer.ts';
import { type Batch, batchesIn } from './batches.ts';
import type { Expiries } from './expiries.ts';
import { type Findings, joinUnpooled, type SnapshotRoute } from './snapshot-filter.ts';
import type { SnapshotThread } from './snapshot-thread.ts';
import type { Spool } from '../spool.ts';

/** How much of a snapshot goes to the thread at once, and how many such parts it may have waiting. */
const PART_BYTES = 512 * 1024;
const PARTS_IN_FLIGHT = 3;
const BATCHES_IN_FLIGHT = { idle: 4, serving: 1 };
/** Batches are cut before they wait, so they must not be tiny under a byte rate that may be lifted. */
const LEAST_BATCH_BYTES = 4096;
const ROOM_CHECK = encodeCommand('EVAL', ASSERT_ROOM, 0);
const EXPIRE_DUE_KEYS = `#!lua flags=no-writes
return redis.call('EXISTS', unpack(cmsgpack.unpack(ARGV[1])))`;

const asBuffer = ({ buffer, byteOffset, length }: Uint8Array) => Buffer.from(buffer, byteOffset, length);

/**
 * Stores the moving keys of a source's snapshot on their targets. The snapshot is taken as fast as it comes, and what is
 * kept of it waits in a spool until the controls and the targets allow it to go on.
 */
export class SnapshotLoader {
  readonly #keys = { inSource: 0, seen: 0, kept: 0, stored: 0 };
  readonly #expiringNames: Buffer[] = [];
  readonly #inFlight: Promise<void>[] = [];
  #pipelines: Pipeline[] = [];

  constructor(
    private readonly transfer: Transfer,
    private readonly expiries: Expiries,
    private readonly spools: { batches: Spool; deferred: Spool },
  ) {}

  /** Resolves once the snapshot has ended, and has proved whole. */
  async receive(snapshot: AsyncIterable<Buffer>, thread: SnapshotThread, route: SnapshotRoute): Promise<void> {
    const { node, throttle, source } = this.transfer;
    this.#keys.inSource = keyCount(await source.connection.info('keyspace'));
    const walks: Promise<Findings>[] = [];
    let [parts, length, isFirst] = [[] as Buffer[], 0, true];
    const walk = async (isLast: boolean) => {
      const limits = { keys: throttle.pageSize(), bytes: Math.max(LEAST_BATCH_BYTES, throttle.batchBytes()) };
      const bytes = joinUnpooled(parts).buffer as ArrayBuffer;
      const findings = thread.walk({ source: node, route: isFirst ? route : undefined, bytes, isLast, limits });
      // Its failure is met below, in its turn.
      findings.catch(() => {});
      walks.push(findings);
      [parts, length, isFirst] = [[], 0, false];
      while (walks.length >= (isLast ? 1 : PARTS_IN_FLIGHT)) await this.#keep(await walks.shift()!);
    };
    for await (const chunk of snapshot) {
      parts.push(chunk);
      if ((length += chunk.length) >= PART_BYTES) await walk(false);
    }
    await walk(true);
    this.spools.batches.end();
  }

  async #keep(findings: Findings): Promise<void> {
    const { transfer, expiries } = this;
    this.#keys.seen += findings.keysSeen;
    this.#keys.kept += findings.keysKept;
    for (const names of findings.names) transfer.names.add(asBuffer(names));
    for (const [slot, name] of findings.sample) transfer.sample.set(slot, name);
    for (const [name, bytes] of findings.groupedStreams) {
      transfer.streams.set(transfer.slotOf(keyOf(name)), keyOf(name), { state: GROUPED, bytes, big: false });
    }
    this.#expiringNames.push(...findings.expiringNames.map(asBuffer));
    expiries.noteKeyExpiry(findings.earliestExpiry);
    for (const [name, expiry] of findings.expiringHashes) {
      expiries.noteFieldExpiry(transfer.slotOf(keyOf(name)), keyOf(name), expiry);
    }
    await this.spools.batches.push(asBuffer(findings.batches));
  }

  /** Resolves once all that `receive` has kept is on the targets. */
  async store(targets: Worker[]): Promise<void> {
    const { workers, source } = this.transfer;
    this.#pipelines = await Promise.all(targets.map(({ connection }) => Pipeline.open(connection, workers.signal)));
    // Building a key is not to count as using it. Redis 7.0 lacks this command.
    await Promise.all(this.#pipelines.map((pipeline) => pipeline.call('CLIENT', 'NO-TOUCH', 'ON')));
    const { batches, deferred } = this.spools;
    for (let bytes; (bytes = await batches.shift());) {
      for (const batch of batchesIn(bytes)) {
        if (batch.kind === 'now') await this.#send(batch);
        else if (batch.kind === 'deferred') await deferred.push(batch.bytes);
        else while (!deferred.isEmpty) for (const each of batchesIn((await deferred.shift())!)) await this.#send(each);
      }
    }
    await workers.all(this.#inFlight);
    for (const pipeline of this.#pipelines) pipeline.close();
    // A target drops a key whose deadline passed on the way and sends no `expired` event, so the source must.
    for (const names of this.#expiringNames) await source.connection.call('EVAL', EXPIRE_DUE_KEYS, 0, names);
  }

  async #send(batch: Batch): Promise<void> {
    const { workers, throttle, node } = this.transfer;
    while (this.#inFlight.length >= BATCHES_IN_FLIGHT[throttle.serving ? 'serving' : 'idle'])
      await this.#inFlight.shift();
    await throttle.turn(node);
    throttle.spend(batch.commands.length);
    this.#inFlight.push(this.#storeBatch(batch).catch((error) => workers.fail(error)));
  }

  async #storeBatch({ target, commands, replies, keys }: Batch): Promise<void> {
    const { transfer } = this;
    const { cluster, progress, record } = transfer.workers.job;
    const pipeline = this.#pipelines[target]!;
    record.report.verified.keysRead += keys;
    const answers = await Promise.all([
      cluster.purpose === 'store' ? pipeline.send(ROOM_CHECK, 1) : undefined,
      pipeline.send(commands, replies),
    ]);
    const errors = splitReplies(answers[1]).map(errorIn);
    const failed = errors.findIndex(Boolean);
    const error = (answers[0] && errorIn(answers[0])) ?? errors[failed];
    if (error) throw refusal(pipeline.node, error, commands, failed);

    record.report.verified.keysStored += keys;
    progress.copied(transfer.node, keys, commands.length);
    const { inSource, seen, kept } = this.#keys;
    transfer.showCopied((Math.min(1, seen / inSource) * (this.#keys.stored += keys)) / kept);
  }
}

/** An error about one value would come again in any attempt, and is reported with the name of its key. */
function refusal(node: string, error: string, commands: Buffer, position: number): Error {
  if (!error.startsWith('ERR') || error.includes('OOM') || position < 0) {
    return new ReplyError('node-unsupported', `Node ${node} refused the copy: ${error}`, error);
  }
  const reader = new RequestReader({ bytes: Infinity, words: Infinity });
  reader.push(commands, commands.length);
  for (let index = 0; index <= position; index++) reader.next();
  const args = reader.args();
  const key = args[keyPlaces(reader.command.name, args)[0] ?? 0]!;
  return new FatalError(`Node ${node} cannot hold the key ${keyText(key)}: ${error}`);
}
