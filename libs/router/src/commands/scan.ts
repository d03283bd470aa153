import { SLOT_COUNT } from '@slotwise/placement';
import type { Argument } from '@slotwise/resp';
import type { ReplyForm } from '../connections/call.ts';
import type { Database } from '../databases.ts';
import { ClientError, ignore } from '../errors.ts';
import type { Topology } from '../topology.ts';
import type { Dispatcher } from './dispatcher.ts';
import { isReserved } from './keys.ts';

const DONE = 0;
const PENDING = 1;
const IN_PASS = 2;
const NODES_AT_ONCE = 8;

/** How far a scan has come, apart from the node's own cursor. A pass is one whole SCAN of one node. */
export interface Progress {
  /** The id of the `Database` by which the keys were given their slots. Under any other, the scan starts over. */
  readonly database: string;
  /** DONE, PENDING or IN_PASS for each slot. */
  readonly marks: Uint8Array;
  /** The server that is being scanned for the IN_PASS slots. */
  readonly pass?: { node: string; runId: string };
}

export interface Page {
  /** The keys are strings, or Buffers if one of them is not UTF-8. */
  keys: Argument[];
  /** The progress when this page was read. The keys belong to its IN_PASS slots. */
  readAt: Progress;
  /** Whether this page ended a pass, so that the slots of that pass are done. */
  isLast: boolean;
  /** Absent when the scan is over. */
  next?: { progress: Progress; cursor: string };
}

type Source = Pick<Dispatcher, 'router'>;

/** The map against which a progress was last checked, so that a page costs no walk over the slots. */
const checked = new WeakMap<Progress, Topology>();

export function newProgress({ id, onlySlot }: Database): Progress {
  const marks = new Uint8Array(SLOT_COUNT);
  return {
    database: id,
    marks: onlySlot === undefined ? marks.fill(PENDING) : marks.fill(PENDING, onlySlot, onlySlot + 1),
  };
}

export const isInPass = ({ marks }: Progress, slot: number): boolean => marks[slot] === IN_PASS;

function markPassAs(marks: Uint8Array, to: number): Uint8Array {
  const next = marks.slice();
  for (let slot = 0; slot < SLOT_COUNT; slot++) if (next[slot] === IN_PASS) next[slot] = to;
  return next;
}

function markPass(marks: Uint8Array, slots: Uint16Array, frozen: Uint8Array): void {
  for (let i = 0; i < slots.length; i++)
    if (marks[slots[i]!] === PENDING && !frozen[slots[i]!]) marks[slots[i]!] = IN_PASS;
}

async function beginPass({ router }: Source, { database, marks }: Progress): Promise<Progress> {
  const slot = marks.indexOf(PENDING);
  while (!router.connectionOf(slot)) await router.askSlot(slot, ['ping']);
  const { topology } = router;
  const node = topology.ownerOf(slot);
  const next = marks.slice();
  markPass(next, topology.slotsOf(node), topology.frozen);
  const progress = { database, marks: next, pass: { node: node.id, runId: node.runId } };
  checked.set(progress, topology);
  return progress;
}

/**
 * Marks as PENDING again the slots that the node may not have owned when it answered. That includes frozen slots: their
 * commit does not change the node's user, so the node would not refuse a client that had missed the commit.
 */
function recheck(progress: Progress, topology: Topology): Progress {
  if (checked.get(progress) === topology) return progress;
  const { marks, pass } = progress;
  const node = topology.node(pass!.node);
  const isOwned = (slot: number) =>
    node?.runId === pass!.runId && topology.ownerOf(slot) === node && !topology.frozen[slot];
  const next = { ...progress, marks: marks.map((mark, slot) => (mark === IN_PASS && !isOwned(slot) ? PENDING : mark)) };
  checked.set(next, topology);
  return next;
}

/** Sends one SCAN to a node. The result has no topology if the node has left the cluster. */
async function askForPage({ router }: Source, node: string, args: Argument[]) {
  const askAs = (form: ReplyForm) => router.askNode<[Argument, Argument[]]>(node, ['scan', ...args], form);
  try {
    let [page, topology] = await askAs('text');
    // Text is faster, but a key that is not UTF-8 loses its bytes in it, and with them its slot.
    if (page[1].some((key) => key.includes('\uFFFD'))) [page, topology] = await askAs('bytes');
    return { next: String(page[0]), found: page[1], topology };
  } catch (error) {
    if (error instanceof ClientError && error.code === 'node-gone') return { next: '0', found: [] };
    throw error;
  }
}

/** Reads one page from one node. A slot is done only once a node has owned it through a whole pass. */
export async function scanPage(source: Source, from: Progress, cursor: string, options: Argument[]): Promise<Page> {
  const started = from.pass ? from : await beginPass(source, from);
  const { next, found, topology } = await askForPage(source, started.pass!.node, [cursor, ...options]);
  const { id: database, slotOf } = source.router.database;
  if (database !== from.database) {
    const progress = newProgress(source.router.database);
    return { keys: [], readAt: progress, isLast: false, next: { progress, cursor: '0' } };
  }
  const readAt = topology ? recheck(started, topology) : { database, marks: markPassAs(started.marks, PENDING) };
  const keys = found.filter((key) => readAt.marks[slotOf(key)] === IN_PASS && !isReserved(key));
  if (next !== '0' && (readAt === started || readAt.marks.includes(IN_PASS))) {
    return { keys, readAt, isLast: false, next: { progress: readAt, cursor: next } };
  }
  const marks = markPassAs(readAt.marks, DONE);
  return {
    keys,
    readAt,
    isLast: true,
    next: marks.includes(PENDING) ? { progress: { database, marks }, cursor: '0' } : undefined,
  };
}

/** Yields every page for some slots, or for all. It starts over under a new key mapping, and so does `slotsOf`. */
export async function* scanPages(source: Source, options: Argument[], slotsOf?: () => number[]) {
  for (let database: Database | undefined; database !== source.router.database;) {
    database = source.router.database;
    yield* scanNodes(source, options, database.onlySlot === undefined ? slotsOf?.() : [database.onlySlot]);
  }
}

/** Scans the nodes side by side, until they are done or the key mapping changes. `nodeScan` identifies each one's scan. */
async function* scanNodes(source: Source, options: Argument[], slots: number[] | undefined) {
  const { topology, database } = source.router;
  const wanted = slots && new Set(slots);
  const shares = topology.map.nodes
    .map((node) => (wanted ? topology.slotsOf(node).filter((slot) => wanted.has(slot)) : topology.slotsOf(node)))
    .filter((share) => share.length > 0);
  const pending: { nodeScan: object; page: Promise<Page> }[] = [];
  const advance = (nodeScan: object, progress: Progress, cursor: string) => {
    const page = scanPage(source, progress, cursor, options);
    // It may fail before its turn comes, or after the reader has stopped.
    page.catch(ignore);
    pending.push({ nodeScan, page });
  };
  while (pending.length + shares.length > 0) {
    for (const share of shares.splice(0, NODES_AT_ONCE - pending.length)) {
      const marks = new Uint8Array(SLOT_COUNT);
      for (let i = 0; i < share.length; i++) marks[share[i]!] = PENDING;
      advance({}, { database: database.id, marks }, '0');
    }
    const { nodeScan, page } = pending.shift()!;
    const { next, ...found } = await page;
    if (source.router.database !== database) return;
    if (next) advance(nodeScan, next.progress, next.cursor);
    source.router.flush();
    yield { database, nodeScan, ...found };
  }
}
