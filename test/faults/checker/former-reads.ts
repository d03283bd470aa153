// The guarantees name two reads that need not fit the history which goes on after a primary is lost. Both must still
// show something that the former primary can have held.
import { checkKey } from './check.ts';
import { isOk, only } from './history.ts';

/** Whether a read shows `more` than the writes that were acknowledged before `from`, the `same`, or neither. */
function compareToAcknowledged(read, calls, from) {
  const isFirm = (write) => isOk(write) && write.end < from;
  const begun = calls.filter(({ verb, outcome, start }) => verb !== 'read' && outcome !== 'failed' && start < read.end);
  if (read.kind === 'register') {
    const shown = begun.find(({ arg }) => arg === read.value);
    if (!shown && read.value !== null) return undefined;
    if (shown && !isFirm(shown)) return 'more';
    return begun.some((write) => isFirm(write) && write.start > (shown?.end ?? -Infinity)) ? undefined : 'same';
  }
  const countOf = ({ value }) => value.count ?? value;
  if (read.kind === 'ledger' && read.value.count !== read.value.length) return undefined;
  const firm = Math.max(0, ...begun.filter(isFirm).map(countOf));
  if (countOf(read) < firm || countOf(read) > begun.length) return undefined;
  return countOf(read) > firm ? 'more' : 'same';
}

function reasonFor(read, calls, { from, to, cutOffUntil }) {
  const shows = compareToAcknowledged(read, calls, from);
  if (shows === 'more' && read.start <= to) return 'undoneReads';
  return shows && read.end >= from && read.start <= cutOffUntil?.(read) ? 'cutOffReads' : undefined;
}

/**
 * Takes out of one key's calls the reads that do not fit, and that one of the `losses` of a primary explains. Such a
 * loss began at `from`, and the primary served until `to`. If it ran on, `cutOffUntil` gives the last moment at which
 * the client of a call may have read from it. Gives the calls that are left, and how many reads went for each reason.
 */
export function withoutFormerReads(calls, losses) {
  const counts = { undoneReads: 0, cutOffReads: 0 };
  if (losses.length === 0 || checkKey(calls).length === 0) return { calls, ...counts };
  const reasons = new Map();
  for (const read of only('read', calls).filter((call) => isOk(call) && call.client !== 'auditor')) {
    const reason = losses.map((loss) => reasonFor(read, calls, loss)).find(Boolean);
    if (reason) reasons.set(read, reason);
  }
  const left = calls.filter((call) => !reasons.has(call));
  if (checkKey(left).length > 0) return { calls: left, ...counts };
  for (const [read, reason] of reasons) {
    if (checkKey([...left, read]).length === 0) left.push(read);
    else counts[reason]++;
  }
  return { calls: left, ...counts };
}
