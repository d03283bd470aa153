/*
 * A history is a list of calls: { client, seq, kind, key, verb, arg, start, end, outcome, value, error, unordered }.
 *
 * `outcome` is `ok`, `failed` (it must have had no effect) or `unknown` (it may take effect once, at any time after its
 * start). `seq` counts a client's calls as it issues them; blocking and watched calls are `unordered`, being exempt
 * from that order. Each key's calls include a last read, made when all clients are at rest.
 */

export const isOk = (call) => call.outcome === 'ok';
export const isUnknown = (call) => call.outcome === 'unknown';
export const only = (verb, calls) => calls.filter((call) => call.verb === verb);

export const violation = (rule, detail, ...calls) => ({ rule, detail, calls });

export function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}

/**
 * Pairs of calls that took effect in the wrong order, as [earlier, later, why]. One call must precede another if it
 * ended before that began (`time`), or if one client issued it first (`issue`). `placeOf` gives the least and the
 * greatest place at which a call can have taken effect.
 */
export function inversions(calls, placeOf) {
  const found = [];
  const furthest = (known, call) => (known && placeOf(known)[0] >= placeOf(call)[0] ? known : call);
  const overtakes = (later, earlier) => earlier && placeOf(later)[1] < placeOf(earlier)[0];

  const byEnd = calls.toSorted((a, b) => a.end - b.end);
  let [ended, leader] = [0, undefined];
  for (const call of calls.toSorted((a, b) => a.start - b.start)) {
    while (byEnd[ended].end < call.start) leader = furthest(leader, byEnd[ended++]);
    if (overtakes(call, leader)) found.push([leader, call, 'time']);
  }

  const leaders = new Map();
  for (const call of calls.filter(({ unordered }) => !unordered).sort((a, b) => a.seq - b.seq)) {
    const earlier = leaders.get(call.client);
    if (overtakes(call, earlier) && earlier.end >= call.start) found.push([earlier, call, 'issue']);
    leaders.set(call.client, furthest(earlier, call));
  }
  return found;
}
