import { formatSlots, parseSlots } from '@slotwise/placement';
import {
  keyText,
  messageOf,
  type Repair,
  type RepairReport,
  SlotwiseError,
  type StrayReport,
} from '@slotwise/protocol';
import pLimit from 'p-limit';
import { openWorker, sweep } from '../clusters/sweep.ts';
import { type Digest, digestsOf, sameDigest } from '../migrate/copy/digest.ts';
import { type Connection, ReplyError } from '../nodes/connection.ts';
import { isReserved, scanKeys } from '../nodes/scan.ts';
import type { Worker } from '../nodes/worker.ts';
import { assertUpToDate, type Published } from '../publish/publisher.ts';
import type { Hold } from '../store/records.ts';
import type { Context } from './context.ts';

const EXAMPLES = 20;
const NODES_AT_ONCE = 4;

type Kind = 'identical' | 'different' | 'missing';
type Workers = (node: string) => Promise<Worker>;

/** Each page of a node's keys: how many it has, and those of slots that the node does not own, by their owner. */
async function* scanStrays({ table, mapper }: Published, connection: Connection) {
  for await (const page of scanKeys(connection)) {
    const keys = page.filter((key) => !isReserved(key));
    const byOwner = new Map<string, Buffer[]>();
    for (const key of keys) {
      const owner = table[mapper.slotOf(key)]!;
      if (owner === connection.node) continue;
      if (!byOwner.has(owner)) byOwner.set(owner, []);
      byOwner.get(owner)!.push(key);
    }
    yield { scanned: keys.length, byOwner };
  }
}

/** The hold, if one is needed, that keeps every sweep off the strays that a node has now. */
export async function holdsOfStrays(published: Published, admin: Connection, reason: string): Promise<Hold[]> {
  const slots = new Set<number>();
  for await (const { byOwner } of scanStrays(published, admin)) {
    for (const key of [...byOwner.values()].flat()) slots.add(published.mapper.slotOf(key));
  }
  return slots.size > 0 ? [{ node: admin.node, reason, slots: formatSlots(slots), keys: [] }] : [];
}

/** Undefined for a stray that has gone since. A digest covers neither a big key's content nor a stream's groups. */
function kindOf(stray: Digest, owned: Digest): Kind | undefined {
  if (stray.type === 'none') return undefined;
  if (owned.type === 'none') return 'missing';
  return sameDigest(stray, owned) && stray.hash && owned.hash && stray.type !== 'stream' ? 'identical' : 'different';
}

async function classify(source: Connection, owner: Connection, keys: Buffer[]): Promise<(Kind | undefined)[]> {
  const [strays, owned] = await Promise.all([digestsOf(source, keys), digestsOf(owner, keys)]);
  return strays.map((stray, index) => kindOf(stray, owned[index]!));
}

/** Works on each node under the data lock. A migration's copies would all look like strays, so none may be under way. */
async function eachNode<T>(
  { core, migrations, scans }: Context,
  name: string,
  work: (node: string, workers: Workers) => Promise<T>,
  prepare?: () => Promise<void>,
): Promise<T[]> {
  assertUpToDate(core.publisher.cluster(name));
  const active = migrations.active(name);
  if (active?.startedAt) {
    throw new SlotwiseError(
      'migration-in-progress',
      `Migration ${active.id} is ${active.state}. Wait for it or abort it.`,
    );
  }
  const scan = async (signal: AbortSignal) => {
    signal.throwIfAborted();
    await prepare?.();
    const opened = new Map<string, Promise<Worker>>();
    const workers: Workers = async (node) => {
      signal.throwIfAborted();
      if (!opened.has(node)) opened.set(node, openWorker(core, name, node));
      return opened.get(node)!;
    };
    const eachWorker = (act: (worker: Worker) => unknown) =>
      Promise.allSettled(Array.from(opened.values(), async (worker) => act(await worker)));
    signal.addEventListener('abort', () => void eachWorker((worker) => worker.disconnect()));
    const limit = pLimit(NODES_AT_ONCE);
    const working = core.publisher.cluster(name).nodes.map(({ id }) => limit(work, id, workers));
    await Promise.allSettled(working);
    await eachWorker((worker) => worker.close());
    signal.throwIfAborted();
    return Promise.all(working);
  };
  return scans.run(name, (signal) => core.locks.data(name, () => scan(signal)));
}

export async function checkStrays(context: Context, name: string): Promise<StrayReport> {
  let keysScanned = 0;
  const nodes = await eachNode(context, name, async (id, workers) => {
    const published = context.core.publisher.current(name);
    const held = new Set(published.cluster.holds.flatMap(({ node, slots }) => (node === id ? parseSlots(slots) : [])));
    const found: StrayReport['nodes'][number] = {
      id,
      strays: 0,
      identical: 0,
      different: 0,
      missing: 0,
      held: 0,
      examples: [],
    };
    const note = (error: unknown) => {
      found.error ??= messageOf(error);
      return [];
    };
    try {
      const { connection } = await workers(id);
      for await (const { scanned, byOwner } of scanStrays(published, connection)) {
        keysScanned += scanned;
        for (const [owner, keys] of byOwner) {
          found.strays += keys.length;
          found.held += keys.filter((key) => held.has(published.mapper.slotOf(key))).length;
          found.examples.push(...keys.slice(0, EXAMPLES - found.examples.length).map(keyText));
          const kinds = workers(owner).then((worker) => classify(connection, worker.connection, keys));
          for (const kind of await kinds.catch(note)) if (kind) found[kind]++;
        }
      }
    } catch (error) {
      note(error);
    }
    return found;
  });
  return { keysScanned, strays: nodes.reduce((sum, { strays }) => sum + strays, 0), nodes };
}

/** Copies a key to its owner, unless that has one of the name by now. */
async function restore(source: Connection, owner: Connection, key: Buffer): Promise<boolean> {
  const [value, expiry] = await Promise.all([
    source.bytes<Buffer | null>('DUMP', key),
    source.call('PEXPIRETIME', key),
  ]);
  if (!value || expiry === '-2') return false;
  try {
    await owner.call('RESTORE', key, expiry === '-1' ? 0 : expiry, value, 'ABSTTL');
    return true;
  } catch (error) {
    if (error instanceof ReplyError && error.reply.startsWith('BUSYKEY')) return false;
    throw error;
  }
}

/** Deletes the strays whose value their owner has, or is given here, and returns the others. */
async function settle(
  source: Connection,
  owner: Connection,
  keys: Buffer[],
  restoring: boolean,
  report: RepairReport,
): Promise<Buffer[]> {
  // Whoever made a stray may write to it again between the comparison and the deletion.
  await source.call('WATCH', ...keys);
  const kinds = await classify(source, owner, keys);
  const [spare, kept]: [Buffer[], Buffer[]] = [[], []];
  let restored = 0;
  for (const [index, key] of keys.entries()) {
    const moved = restoring && kinds[index] === 'missing' && (await restore(source, owner, key));
    restored += Number(moved);
    if (kinds[index]) (moved || kinds[index] === 'identical' ? spare : kept).push(key);
  }
  report.restored += restored;
  const replies = await Promise.all([
    source.call('MULTI'),
    ...(spare.length > 0 ? [source.call('UNLINK', ...spare)] : []),
    source.call<unknown[] | null>('EXEC'),
  ]);
  if (replies.at(-1) !== null) {
    report.deleted += spare.length - restored;
    return kept;
  }
  if (keys.length === 1) return keys;
  for (const key of spare) kept.push(...(await settle(source, owner, [key], false, report)));
  return kept;
}

/** Each node's holds end up covering just the strays that remain on it, so that no sweep takes them. */
export async function repairStrays(context: Context, name: string, { strays: word }: Repair): Promise<RepairReport> {
  const { core } = context;
  const report: RepairReport = { deleted: 0, restored: 0, remaining: 0, examples: [] };
  // These are known to be stale copies, which must never be restored.
  const sweepFirst = async () => {
    for (const { id, needsSweep } of core.publisher.cluster(name).nodes) {
      if (needsSweep) report.deleted += await sweep(core, name, id);
    }
  };
  const repair = async (id: string, workers: Workers) => {
    const published = core.publisher.current(name);
    const { table, mapper } = published;
    const worker = await workers(id);
    const slots = new Set<number>();
    const examples: string[] = [];
    if (word === 'delete') {
      const deleted = await worker.purge((key) => table[mapper.slotOf(key)] !== id);
      report.deleted += deleted;
    } else {
      const source = await worker.connect();
      for await (const { byOwner } of scanStrays(published, worker.connection)) {
        for (const [owner, keys] of byOwner) {
          const kept = await settle(source, (await workers(owner)).connection, keys, word !== undefined, report);
          for (const key of kept) slots.add(mapper.slotOf(key));
          examples.push(...kept.slice(0, EXAMPLES - examples.length).map(keyText));
          report.remaining += kept.length;
        }
      }
      report.examples = [...report.examples, ...examples].slice(0, EXAMPLES);
    }
    const reason = 'A repair found keys here whose owner lacks them or has another value.';
    const holds: Hold[] = slots.size > 0 ? [{ node: id, reason, slots: formatSlots(slots), keys: examples }] : [];
    if (holds.length === 0 && !published.cluster.holds.some(({ node }) => node === id)) return;
    core.publisher.amend(name, (cluster) => ({
      ...cluster,
      holds: [...cluster.holds.filter(({ node }) => node !== id), ...holds],
    }));
  };
  await eachNode(context, name, repair, sweepFirst);
  return report;
}
