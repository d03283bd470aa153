// A crash may take every copy of an acknowledged write. What each server's memory or disk had at that moment is read
// like the end of a history, so the checker itself says which writes it lacks.
import { checkKey } from './check.ts';
import { isOk, only } from './history.ts';

const inDoubt = (call) => ({ ...call, outcome: 'unknown', value: undefined });
const isWrite = ({ verb, value }) => verb !== 'read' && !(verb === 'take' && value === null);

/** How many of a key's `acknowledged` writes, from the oldest on, a copy has. `others` may or may not be in it. */
function countKept(acknowledged, others, copy) {
  const hasFirst = (count) => {
    const doubted = [...acknowledged.slice(count), ...others].map(inDoubt);
    return checkKey([...acknowledged.slice(0, count), ...doubted, copy]).length === 0;
  };
  let [least, most] = [0, acknowledged.length];
  while (least < most) {
    const middle = Math.ceil((least + most) / 2);
    if (hasFirst(middle)) least = middle;
    else most = middle - 1;
  }
  return least;
}

/**
 * Takes out of one key's calls the writes that no server had `at` a crash, and the reads that may have shown them.
 * Each of the `copies` maps keys to reads, and those in `givenUp` were abandoned by an operator. Gives the calls that
 * are left, and how many acknowledged writes went for each of the two reasons.
 */
export function withoutLostWrites(calls, { at, copies, givenUp = [] }) {
  const [{ key }] = calls;
  const writes = calls.filter((call) => isWrite(call) && call.start < at && call.outcome !== 'failed');
  const wasAnswered = (call) => isOk(call) && call.end < at;
  const acknowledged = writes.filter(wasAnswered).sort((a, b) => a.end - b.end);
  const others = writes.filter((call) => !wasAnswered(call));
  const mostKept = (among) => Math.max(0, ...among.map((copy) => countKept(acknowledged, others, copy.get(key))));
  const usable = copies.filter((copy) => !givenUp.includes(copy));
  const kept = mostKept(usable);
  const keptAnywhere = Math.max(kept, mostKept(givenUp));
  const counts = { noCopy: acknowledged.length - keptAnywhere, givenUp: keptAnywhere - kept };

  // Nobody makes a stream's group again once it is lost, so nothing more can be asked of that key.
  if (!usable.some((copy) => isOk(copy.get(key)))) return { calls: [], ...counts };
  const lost = new Set(acknowledged.slice(kept));
  if (lost.size === 0) return { calls, ...counts };

  const [first] = lost;
  const earliest = Math.min(...Array.from(lost, ({ start }) => start));
  const takenAgain = new Set(only('take', [...lost]).map(({ value }) => value));
  const left = calls.flatMap((call) => {
    // A write that overlaps the first lost one may have come before it.
    if (lost.has(call)) return call !== first && call.start <= first.end ? inDoubt(call) : [];
    if (!isWrite(call)) return call.end > earliest && call.end < at ? [] : call;
    // Two consumers now hold the item, and either may be the one that ends it.
    return call.verb === 'ack' && takenAgain.has(call.arg) ? inDoubt(call) : call;
  });
  return { calls: left, ...counts };
}
