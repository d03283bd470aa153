import { groupBy, inversions, isOk, isUnknown, only, violation } from './history.ts';

/** Each `add` has an item of its own as `arg`. `sightings` are [item, call]; up to `mayVanish` items need none. */
function* checkItems(adds, sightings, mayVanish) {
  const added = new Map(adds.map((add) => [add.arg, add]));
  const seen = groupBy(sightings, ([item]) => item);
  for (const [item, its] of seen) {
    const add = added.get(item);
    const calls = its.map(([, call]) => call);
    if (!add || add.outcome === 'failed' || calls.some(({ end }) => end < add.start)) {
      yield violation('phantom-write', `${item} appeared, and had not been added`, ...calls, ...(add ? [add] : []));
    }
    if (its.length > 1) yield violation('doubled-write', `${item} appeared ${its.length} times`, ...new Set(calls));
  }
  const missing = adds.filter((add) => isOk(add) && !seen.has(add.arg));
  if (missing.length > mayVanish) {
    yield violation('lost-write', `${missing.length} items are gone, and at most ${mayVanish} may be`, ...missing);
  }
}

/** A list that only grows, and holds `items` at the `last` read. */
export function* checkLog(adds, last, items) {
  const sightings = items.map((item) => [item, last]);
  yield* checkItems(adds, sightings, 0);
  const places = new Map(items.map((item, index) => [item, [index, index]]));
  const present = adds.filter((add) => isOk(add) && places.has(add.arg));
  for (const [earlier, later] of inversions(present, ({ arg }) => places.get(arg))) {
    yield violation('reordered', `${later.arg} stands before ${earlier.arg}`, earlier, later);
  }
}

/** `take` gives the oldest item, or null if there is none. `left` is what the `last` read found untaken. */
export function* checkQueue(calls, last, left) {
  const [adds, takes] = [only('add', calls), only('take', calls)];
  const taken = takes.filter((take) => isOk(take) && take.value !== null);
  const sightings = [...taken.map((take) => [take.value, take]), ...left.map((item) => [item, last])];
  yield* checkItems(adds, sightings, takes.filter(isUnknown).length);

  // An item's place is the time in which it left the queue. A take that found nothing comes after every earlier item.
  const places = new Map([
    ...left.map((item, index) => [item, [last.start + index, last.start + index]]),
    ...taken.map(({ value, start, end }) => [value, [start, end]]),
  ]);
  const empty = takes.filter((take) => isOk(take) && take.value === null);
  const placeOf = (call) => (call.verb === 'add' ? places.get(call.arg) : [-Infinity, call.end]);
  const accounted = adds.filter((add) => isOk(add) && places.has(add.arg));
  for (const [earlier, later] of inversions([...accounted, ...empty], placeOf)) {
    yield later.verb === 'add'
      ? violation('reordered', `${later.arg} came out before ${earlier.arg}`, earlier, later)
      : violation('stale-read', `it seemed empty while it held ${earlier.arg}`, earlier, later);
  }
}

/** In a consumer group, an item is `pending` from its `take` until its one `ack`, which gives how many it ended. */
export function* checkPending(calls, pending) {
  const acks = new Map(only('ack', calls).map((ack) => [ack.arg, ack]));
  for (const take of only('take', calls).filter((call) => isOk(call) && call.value !== null)) {
    const ack = acks.get(take.value);
    const isPending = pending.includes(take.value);
    if (ack?.outcome === 'ok') {
      if (ack.value !== 1) yield violation('lost-write', `${take.value} was not pending when acknowledged`, take, ack);
      if (isPending) yield violation('lost-write', `${take.value} is pending though acknowledged`, ack);
    } else if (ack?.outcome !== 'unknown' && !isPending) {
      yield violation('lost-write', `${take.value} was delivered and is not pending`, take);
    }
  }
}
