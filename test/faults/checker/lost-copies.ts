// A crash may take every copy of an acknowledged write. What each server's memory or disk had at that moment is read
// like the end of a history, so the checker itself says which writes it lacks.
import { checkKey } from './check.ts';
import { groupBy, isOk, only } from './history.ts';

const inDoubt = (call) => ({ ...call, outcome: 'unknown', value: undefined });
const isWrite = ({ verb, value }) => verb !== 'read' && !(verb === 'take' && value === null);

/** Gives `calls` as they would be had the `lost` writes, which are in the order of their ends, never been made. */
function without(calls, lost, at) {
  if (lost.length === 0) return calls;
  const [first] = lost;
  const isLost = new Set(lost);
  const earliest = Math.min(...lost.map(({ start }) => start));
  const takenAgain = new Set(only('take', lost).map(({ value }) => value));
  return calls.flatMap((call) => {
    // A write that overlaps the first lost one may have come before it.
    if (isLost.has(call)) return call !== first && call.start <= first.end ? inDoubt(call) : [];
    if (!isWrite(call)) return call.end > earliest && call.end < at ? [] : call;
    // Two consumers now hold the item, and either may be the one that ends it.
    return call.verb === 'ack' && takenAgain.has(call.arg) ? inDoubt(call) : call;
  });
}

/** The writes to one key that were acknowledged before `at`, and that a server's `read` of that key lacks. */
function lackedBy(read, calls, at) {
  const writes = calls.filter((call) => isWrite(call) && call.start < at && call.outcome !== 'failed');
  // A pop that was answered after the crash explains the absence of its own item, and of no other.
  const latePops = only('take', writes).filter((call) => isOk(call) && call.end >= at);
  const wasAnswered = (call) => isOk(call) && call.end < at && !latePops.some(({ value }) => value === call.arg);
  const acknowledged = writes.filter(wasAnswered).sort((a, b) => a.end - b.end);
  const open = writes.filter((call) => !wasAnswered(call) && !latePops.includes(call)).map(inDoubt);
  const fits = (those) => checkKey([...those, ...open, read]).length === 0;

  let [least, kept] = [0, acknowledged.length];
  while (least < kept) {
    const middle = Math.ceil((least + kept) / 2);
    if (fits(acknowledged.map((call, index) => (index < middle ? call : inDoubt(call))))) least = middle;
    else kept = middle - 1;
  }
  // That is only an upper bound, since a pop in doubt explains why an item is missing.
  while (kept > 0 && !fits(without(acknowledged, acknowledged.slice(kept), at))) kept--;
  return acknowledged.slice(kept);
}

/** Of several copies of one node, the one that lacks least. An empty queue fits many moments, so queues only break a tie. */
function bestOf(copies, byKey, at) {
  const judged = copies.map((copy) => {
    const lacks = new Map(Array.from(byKey, ([key, calls]) => [key, lackedBy(copy.get(key), calls, at)]));
    const all = [...lacks.values()].flat();
    return { copy, lacks, count: all.length, certain: all.filter(({ kind }) => kind !== 'queue').length };
  });
  return judged.sort((a, b) => a.certain - b.certain || a.count - b.count)[0];
}

/**
 * Takes out of one node's calls the writes that no server had `at` a crash, and the reads that may have shown them.
 * Each of the `copies` maps keys to reads, and those in `givenUp` were abandoned by an operator. Gives the calls that
 * are left, and how many acknowledged writes went for each of the two reasons.
 */
export function withoutLostWrites(calls, { at, copies, givenUp = [] }) {
  const byKey = groupBy(calls, ({ key }) => key);
  const { copy, lacks, count } = bestOf(
    copies.filter((each) => !givenUp.includes(each)),
    byKey,
    at,
  );
  const noCopy = givenUp.length > 0 ? Math.min(count, bestOf(copies, byKey, at).count) : count;
  const left = Array.from(byKey, ([key, its]) => {
    // A server that never got a stream's group is right to say so.
    const isRightlyRefused = ({ error }) => copy.get(key).value?.hasGroup === false && /NOGROUP/.test(error?.message);
    return without(its, lacks.get(key), at).filter((call) => !isRightlyRefused(call));
  });
  return { calls: left.flat(), noCopy, givenUp: count - noCopy };
}
