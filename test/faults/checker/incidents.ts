import { checkHistory } from './check.ts';
import { withoutFormerReads } from './former-reads.ts';
import { groupBy } from './history.ts';
import { withoutLostWrites } from './lost-copies.ts';

/** Everything that the checker lets pass, by the name under which it is counted. */
export const EXCUSES = {
  noCopy: "Writes that no server's memory or disk still had",
  givenUp: 'Writes that an operator gave up',
  undoneReads: 'Reads of an unacknowledged write that was then undone',
  cutOffReads: 'Reads by a client that was cut off with a former primary',
};

export const noExcuses = () => Object.fromEntries(Object.keys(EXCUSES).map((name) => [name, 0]));

/**
 * Judges a history in which faults struck nodes. Each of the `incidents` says which calls it `mayFail`. It has a `loss`
 * if the primary was lost, and a `crash` if no running server was sure to have its writes. Both say which keys they concern.
 */
export function checkIncidents(history, incidents) {
  const excused = noExcuses();
  const counted = ({ calls, ...counts }) => {
    for (const [name, count] of Object.entries(counts)) excused[name] += count;
    return calls;
  };
  const byCrash = groupBy(history, ({ key }) => incidents.find(({ crash }) => crash?.concerns(key))?.crash);
  const kept = Array.from(byCrash, ([crash, calls]) => (crash ? counted(withoutLostWrites(calls, crash)) : calls));
  const judged = Array.from(
    groupBy(kept.flat(), ({ key }) => key),
    ([key, calls]) => {
      const losses = incidents.flatMap(({ loss }) => (loss?.concerns(key) ? loss : []));
      return counted(withoutFormerReads(calls, losses));
    },
  );
  return { violations: checkHistory(judged.flat(), (call) => incidents.some(({ mayFail }) => mayFail(call))), excused };
}
