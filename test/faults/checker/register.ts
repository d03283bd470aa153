import { groupBy, isOk, only, violation } from './history.ts';

const INITIAL = { verb: 'write', arg: null, outcome: 'ok', start: -Infinity, end: -Infinity };

/**
 * `write` stores `arg`, which no other write does; `read` gives the value, at first null. A write and the reads of its
 * value form a reign, and a register is linearizable exactly when no two reigns must each precede the other.
 */
export function* checkRegister(calls) {
  const writes = new Map([INITIAL, ...only('write', calls)].map((write) => [write.arg, write]));
  const reads = groupBy(only('read', calls).filter(isOk), ({ value }) => value);
  for (const read of [...reads.values()].flat()) {
    const write = writes.get(read.value);
    if (!write || write.outcome === 'failed' || write.start > read.end) {
      yield violation('phantom-write', `${read.value} was read, and had not been written`, read);
    }
  }

  const reigns = Array.from(writes.values(), (write) => ({ write, seen: reads.get(write.arg) ?? [] }))
    .filter(({ write, seen }) => isOk(write) || seen.length > 0)
    .map(({ write, seen }) => ({
      first: [write, ...seen].filter(isOk).reduce((a, b) => (b.end < a.end ? b : a)),
      last: [write, ...seen].reduce((a, b) => (b.start > a.start ? b : a)),
    }))
    .sort((a, b) => a.first.end - b.first.end);

  let lasting = [];
  for (const reign of reigns) {
    lasting = lasting.filter(({ last }) => last.start > reign.first.end);
    const older = lasting.find(({ first }) => first.end < reign.last.start);
    if (older) {
      const detail = `${older.last.value} was read after it had been replaced`;
      yield violation('stale-read', detail, reign.first, older.last);
    }
    lasting.push(reign);
  }
}
