import { SLOT_COUNT } from '@slotwise/placement';
import { type Argument, idOf } from '@slotwise/resp';
import type { Call, ReplyForm } from '../connections/call.ts';
import { arityError } from '../errors.ts';
import type { Dispatcher } from './dispatcher.ts';
import { isReserved } from './keys.ts';
import { readCursor, writeCursor } from './scan-cursor.ts';
import { isInPass, scanPage, scanPages } from './scan.ts';

export const BIG_PAGES = ['count', '1000'];
const RANDOM_DRAWS = 16;
/** DBSIZE remembers this many keys to skip repeats. SCAN repeats only recent keys, and only when a table shrinks. */
const REPEAT_WINDOW = 20_000;

export const inReplyForm = (form: ReplyForm, key: Argument) => (form === 'text' ? key.toString() : Buffer.from(key));

function checkArity({ command, args }: Call, least: number, most = least): void {
  if (args.length < least || args.length > most) throw arityError(command.name);
}

export async function scan(dispatcher: Dispatcher, call: Call): Promise<unknown> {
  checkArity(call, 1, Infinity);
  const { progress, cursor } = readCursor(String(call.args[0]), dispatcher.router.database);
  const { keys, next } = await scanPage(dispatcher, progress, cursor, call.args.slice(1));
  const text = next ? writeCursor(next.progress, next.cursor) : '0';
  return [inReplyForm(call.form, text), keys.map((key) => inReplyForm(call.form, key))];
}

export async function keys(dispatcher: Dispatcher, call: Call): Promise<unknown> {
  checkArity(call, 1);
  const found = new Map<string, Buffer | string>();
  for await (const page of scanPages(dispatcher, ['match', call.args[0]!, ...BIG_PAGES])) {
    for (const key of page.keys) found.set(idOf(key), inReplyForm(call.form, key));
  }
  return [...found.values()];
}

/** A node's own DBSIZE includes copies and leftovers, so the keys are counted by a scan, in bounded memory. */
export async function dbsize(dispatcher: Dispatcher, call: Call): Promise<number> {
  checkArity(call, 0);
  const passes = new WeakMap<object, { counts: Uint32Array; recent: Set<string>; older: Set<string> }>();
  let total = 0;
  let counted = dispatcher.router.database;
  for await (const { database, nodeScan, keys, readAt, isLast } of scanPages(dispatcher, BIG_PAGES)) {
    if (database !== counted) [counted, total] = [database, 0];
    const pass = passes.get(nodeScan) ?? { counts: new Uint32Array(SLOT_COUNT), recent: new Set(), older: new Set() };
    passes.set(nodeScan, pass);
    for (const key of keys) {
      const id = idOf(key);
      if (!pass.recent.has(id) && !pass.older.has(id)) pass.counts[database.slotOf(key)]!++;
      pass.recent.add(id);
    }
    if (pass.recent.size > REPEAT_WINDOW) [pass.older, pass.recent] = [pass.recent, new Set()];
    if (!isLast) continue;
    total += pass.counts.reduce((sum, count, slot) => (isInPass(readAt, slot) ? sum + count : sum), 0);
    passes.delete(nodeScan);
  }
  return total;
}

export async function randomKey(dispatcher: Dispatcher, call: Call): Promise<unknown> {
  checkArity(call, 0);
  const { router, slotOf } = dispatcher;
  for (let draw = 0; draw < RANDOM_DRAWS; draw++) {
    const slot = router.database.onlySlot ?? Math.floor(Math.random() * SLOT_COUNT);
    const key = await router.askSlot<Buffer | null>(slot, ['randomkey'], 'bytes');
    const { topology } = router;
    if (key && !isReserved(key) && topology.ownerOf(slotOf(key)) === topology.ownerOf(slot))
      return inReplyForm(call.form, key);
  }
  for await (const page of scanPages(dispatcher, BIG_PAGES))
    if (page.keys[0]) return inReplyForm(call.form, page.keys[0]);
  return null;
}
