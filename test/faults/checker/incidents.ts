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
 * Judges a history in which faults struck nodes. Each of the `incidents` says which keys it `concerns` and which calls
 * it `mayFail`. It has a `loss` if the primary was lost, and a `crash` if no running server was sure to have its writes.
 */
export function checkIncidents(history, incidents) {
  const excused = noExcuses();
  const counted = ({ calls, ...counts }) => {
    for (const [name, count] of Object.entries(counts)) excused[name] += count;
    return calls;
  };
  const judged = Array.from(
    groupBy(history, ({ key }) => key),
    ([key, calls]) => {
      const its = incidents.filter(({ concerns }) => concerns(key));
      const { crash } = its.find((incident) => incident.crash) ?? {};
      const kept = crash ? counted(withoutLostWrites(calls, crash)) : calls;
      return counted(
        withoutFormerReads(
          kept,
          its.flatMap(({ loss }) => loss ?? []),
        ),
      );
    },
  );
  return { violations: checkHistory(judged.flat(), (call) => incidents.some(({ mayFail }) => mayFail(call))), excused };
}
