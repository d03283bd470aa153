import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { RESERVED_PREFIX } from '@slotwise/protocol';
import { RequestReader } from '@slotwise/resp';
import { sleep } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import type { Connection } from '../../redis/connection.ts';
import { writeMarker } from '../../redis/marker.ts';
import { SILENCE_TIMEOUT_MS } from '../../redis/wire.ts';
import type { Transfer } from '../transfer.ts';
import { applyWrites } from './replay-batch.ts';
import type { ReplayLedger } from './replay-ledger.ts';
import type { Spool } from '../spool.ts';
import type { WriteRouter } from './write-router.ts';

/** A batch is one transaction, during which the target's own clients wait. */
const BATCH = { writes: 500, bytes: 128 * 1024 };
/** While nobody waits for the replay, it lets this many milliseconds of writes gather for each batch. */
const GATHER_MS = 2;

/** Replays a source's writes on its targets, in order and one batch at a time. */
export class Replay {
  /** The bytes that have arrived and have yet to be replayed. */
  backlog = 0;
  readonly #reader = new RequestReader({ bytes: Infinity, words: Infinity });
  /** What to do when the replay comes to each marker. It goes on once that has settled. */
  readonly #markers = new Map<string, () => unknown>();
  #targets: Connection[] = [];
  /** Fires while a freeze waits for the replay, which then obeys no pause, byte rate or replica. */
  #hurry = new AbortController();
  /** Ends a wait for the controls, when the replay is in a hurry or the attempt is over. */
  #patience: AbortSignal | undefined;
  #resume = new AbortController();
  /** What arrives during the replay is sent outside the byte rate, or a low rate could never catch up. */
  #freeBytes = 0;
  #isStarved = false;
  #arrivedAt = 0;
  #gathering: AbortController | undefined;

  constructor(
    private readonly transfer: Transfer,
    private readonly router: WriteRouter,
    private readonly ledger: ReplayLedger,
    private readonly spool: Spool,
  ) {}

  /** Takes the source's writes as they come, so that none waits in the source's own buffer. */
  async receive(commands: AsyncIterable<Buffer>): Promise<void> {
    for await (const chunk of commands) {
      this.backlog += chunk.length;
      this.#freeBytes += chunk.length;
      this.#arrivedAt = performance.now();
      await this.spool.push(chunk);
    }
  }

  /** Runs until the spool ends. Call it once the snapshot is stored. */
  async run(): Promise<void> {
    this.#freeBytes = 0;
    this.#targets = await Promise.all(this.router.targets.map((target) => target.connect()));
    // A SELECT that fails inside a transaction would leave the writes behind it in another database.
    await Promise.all(this.#targets.map((target) => target.in(this.transfer.databases.at(-1) ?? 0).call('TIME')));
    for (;;) {
      this.#isStarved = true;
      const chunk = (await this.spool.shift())?.lend();
      this.#isStarved = false;
      if (!chunk) break;
      await this.#replay(chunk);
      this.backlog -= chunk.length;
      if (this.#markers.size === 0 && this.spool.isShort) {
        this.#gathering = new AbortController();
        await sleep(systemRuntime, GATHER_MS, this.#gathering.signal).catch(() => {});
      }
    }
    for (const target of this.#targets) target.close();
  }

  async #replay(chunk: Buffer): Promise<void> {
    const { router } = this;
    const reader = this.#reader;
    const free = Math.min(this.#freeBytes, chunk.length);
    const chargedShare = 1 - free / chunk.length;
    this.#freeBytes -= free;
    for (reader.push(chunk, chunk.length); reader.next();) {
      const { name } = reader.command;
      const atMarker = name === 'mset' && this.#markers.get(String(reader.firstArgument));
      if (router.isNew(name)) await router.learn(name);
      router.route(reader);
      if (atMarker || router.count >= BATCH.writes || router.bytes >= BATCH.bytes) await this.#flush(chargedShare);
      if (atMarker) await atMarker();
    }
    await this.#flush(chargedShare);
  }

  async #flush(chargedShare: number): Promise<void> {
    const { workers, throttle, node } = this.transfer;
    const { bytes, count } = this.router;
    if (count === 0) return;
    this.#patience ??= AbortSignal.any([workers.signal, this.#hurry.signal]);
    await throttle.obeyControls(node, this.#patience).catch((error) => {
      if (!this.#hurry.signal.aborted) throw error;
    });
    throttle.spend(bytes * chargedShare);
    const applying = this.router.take().map(async (writes, position) => {
      if (writes.length === 0) return;
      const target = this.#targets[position]!;
      const onStored = await throttle.roomOn(
        target.node,
        Math.ceil((bytes * writes.length) / count),
        this.#hurry.signal,
      );
      const { outcomes, time } = await applyWrites(target, writes);
      onStored?.();
      for (const outcome of outcomes) this.ledger.record(outcome, time);
    });
    await workers.all(applying);
    workers.job.progress.count(node, { bytes });
  }

  /** Resolves once every write that the source has run so far has been replayed and judged. */
  barrier(): Promise<void> {
    return this.#reachMarker(() => {});
  }

  /** As `barrier`, for a freeze. The replay then stands still until `resume`, so that nothing is on its way at a commit. */
  async halt(): Promise<void> {
    const { signal } = (this.#resume = new AbortController());
    this.#hurry.abort();
    await this.#reachMarker(() => once(signal, 'abort', { signal: this.transfer.workers.signal }));
  }

  resume(): void {
    this.#hurry = new AbortController();
    this.#patience = undefined;
    this.#resume.abort();
  }

  async #reachMarker(andThen: () => unknown): Promise<void> {
    const { workers, source } = this.transfer;
    const name = `barrier:${randomBytes(8).toString('hex')}`;
    const reached = new AbortController();
    const arrival = once(reached.signal, 'abort', { signal: workers.signal });
    this.#markers.set(RESERVED_PREFIX + name, () => (reached.abort(), andThen()));
    this.#gathering?.abort();
    const silence = setInterval(() => {
      if (!this.#isStarved || performance.now() - this.#arrivedAt < SILENCE_TIMEOUT_MS) return;
      workers.fail(new Error(`Node ${source.node} stopped sending its writes.`));
    }, SILENCE_TIMEOUT_MS);
    try {
      await workers.all([writeMarker(source.connection, name), arrival]);
    } finally {
      clearInterval(silence);
      this.#markers.delete(RESERVED_PREFIX + name);
    }
  }
}
