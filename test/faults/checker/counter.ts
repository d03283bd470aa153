import { groupBy, inversions, isOk, isUnknown, only, violation } from './history.ts';

/** `add` raises a counter by one and gives the new value; `read` gives the value. It starts at 0. */
export function* checkCounter(calls) {
  const answered = calls.filter(isOk);
  const adds = groupBy(only('add', answered), ({ value }) => value);
  for (const [value, same] of adds) {
    if (same.length > 1) yield violation('lost-write', `${same.length} increments each gave ${value}`, ...same);
  }

  const placeOf = ({ verb, value }) => (verb === 'add' ? [value, value] : [value + 0.5, value + 0.5]);
  for (const [earlier, later, why] of inversions(answered, placeOf)) {
    const rule = why === 'issue' ? 'reordered' : later.verb === 'read' ? 'stale-read' : 'lost-write';
    yield violation(rule, `it went from ${earlier.value} to ${later.value}`, earlier, later);
  }

  // Each value that no acknowledged increment gave needs one of unknown outcome, begun before the value was seen.
  const spare = only('add', calls.filter(isUnknown)).sort((a, b) => a.start - b.start);
  let acknowledged = 0;
  for (const call of answered.toSorted((a, b) => placeOf(a)[0] - placeOf(b)[0])) {
    if (call.verb === 'add') acknowledged++;
    const unexplained = call.value - acknowledged;
    if (unexplained > 0 && !(spare[unexplained - 1]?.start <= call.end)) {
      return yield violation('doubled-write', `it reached ${call.value} with too few increments`, call);
    }
  }
}
