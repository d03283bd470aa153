import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { checkHistory } from './check.ts';

/** A call of a client of its own, unless `rest` names one. */
const call = (verb, start, end, rest) => ({ client: Symbol(), seq: start, verb, start, end, outcome: 'ok', ...rest });
const read = (start, end, value, rest) => call('read', start, end, { value, ...rest });
const unknown = { outcome: 'unknown', value: undefined };
const failed = { outcome: 'failed', value: undefined };
const mine = { client: 'me' };

const rulesBroken = (kind, calls, wasCutOff) => {
  const history = calls.map((each) => ({ kind, key: 'k', ...each }));
  return [...new Set(checkHistory(history, wasCutOff).map(({ rule }) => rule))].sort();
};

const judges = (kind, rows) =>
  it.each(rows)('%s', (_, calls, rules) => expect(rulesBroken(kind, calls)).toEqual(rules));

describe('a counter', () => {
  const add = (start, end, value, rest) => call('add', start, end, { value, ...rest });
  judges('counter', [
    ['overlapping increments in either order', [add(0, 3, 2), add(1, 2, 1), read(4, 5, 2)], []],
    ['an unknown increment that counted late', [add(0, 1, 0, unknown), read(2, 3, 0), read(4, 5, 1)], []],
    ['an unknown increment that did not count', [add(0, 1, 0, unknown), add(2, 3, 1), read(4, 5, 1)], []],
    ['an unknown increment that counted twice', [add(0, 1, 0, unknown), read(2, 3, 2)], ['doubled-write']],
    ['an unknown increment seen before it began', [read(0, 1, 1), add(2, 3, 0, unknown)], ['doubled-write']],
    ['a failed increment that counted', [add(0, 1, 0, failed), read(2, 3, 1)], ['doubled-write']],
    ['a skipped value', [add(0, 1, 1), add(2, 3, 3)], ['doubled-write']],
    ['one value given twice', [add(0, 1, 1), add(2, 3, 1)], ['lost-write']],
    [
      'a loss that an unknown increment hides',
      [add(0, 1, 1), add(2, 3, 1), add(4, 5, 0, unknown), read(6, 7, 2)],
      ['lost-write'],
    ],
    ['a read of an old value', [add(0, 1, 1), read(2, 3, 0)], ['stale-read']],
    ["one client's calls swapped", [add(0, 3, 2, mine), add(1, 2, 1, mine)], ['reordered']],
    ["a read that overtakes its client's write", [add(0, 3, 1, mine), read(1, 2, 0, mine)], ['reordered']],
    ['a watched call overtaken', [add(0, 3, 2, { ...mine, unordered: true }), add(1, 2, 1, mine)], []],
  ]);
});

describe('a register', () => {
  const write = (start, end, arg, rest) => call('write', start, end, { arg, ...rest });
  judges('register', [
    ['old, then new, during a write', [write(0, 9, 'a'), read(1, 2, null), read(3, 4, 'a')], []],
    ['new, then old, during a write', [write(0, 9, 'a'), read(1, 2, 'a'), read(3, 4, null)], ['stale-read']],
    ['an unknown write that lands late', [write(0, 1, 'a', unknown), write(2, 3, 'b'), read(4, 5, 'a')], []],
    ['a lost write', [write(0, 1, 'a'), write(2, 3, 'b'), read(4, 5, 'a')], ['stale-read']],
    ['a failed write that is read', [write(0, 1, 'a', failed), read(2, 3, 'a')], ['phantom-write']],
  ]);

  /** Tries every order. */
  const linearizable = (calls, value = null) =>
    calls.every(({ outcome }) => outcome === 'unknown') ||
    calls.some((next) => {
      const rest = calls.filter((other) => other !== next);
      if (rest.some(({ outcome, end }) => outcome === 'ok' && end < next.start)) return false;
      return next.verb === 'write' ? linearizable(rest, next.arg) : next.value === value && linearizable(rest, value);
    });

  it('agrees with a search of all orders', () => {
    const span = fc.tuple(fc.nat(12), fc.nat(5)).map(([start, length]) => [start, start + length + 0.5]);
    const writes = fc.array(fc.tuple(span, fc.boolean()), { minLength: 2, maxLength: 3 });
    const reads = fc.array(fc.tuple(span, fc.constantFrom(null, 0, 1)), { maxLength: 3 });
    const agrees = (writes, reads) => {
      const calls = [
        ...writes.map(([times, lost], index) => write(...times, index, lost && unknown)),
        ...reads.map(([times, value]) => read(...times, value)),
      ];
      expect(rulesBroken('register', calls).length === 0).toBe(linearizable(calls));
    };
    fc.assert(fc.property(writes, reads, agrees), { seed: 1, numRuns: 3000 });
  });
});

const add = (start, end, arg, rest) => call('add', start, end, { arg, ...rest });
const take = (start, end, value, rest) => call('take', start, end, { value, unordered: true, ...rest });

describe('a queue', () => {
  const left = (...items) => read(90, 91, items);
  judges('queue', [
    ['a blocked take that is served', [take(0, 3, 'a'), add(1, 2, 'a'), add(4, 5, 'b'), left('b')], []],
    ['an item gone with an unknown take', [add(0, 1, 'a'), take(2, 3, 0, unknown), take(4, 5, null), left()], []],
    ['two gone with one', [add(0, 1, 'a'), add(2, 3, 'b'), take(4, 5, 0, unknown), left()], ['lost-write']],
    ['an item taken twice', [add(0, 1, 'a'), take(2, 3, 'a'), take(4, 5, 'a'), left()], ['doubled-write']],
    ['an item taken and still there', [add(0, 1, 'a'), take(2, 3, 'a'), left('a')], ['doubled-write']],
    ['a failed push that is there', [add(0, 1, 'a', failed), left('a')], ['phantom-write']],
    ['the newer item first', [add(0, 1, 'a'), add(2, 3, 'b'), take(4, 5, 'b'), left('a')], ['reordered']],
    ["one client's pushes swapped", [add(0, 3, 'a', mine), add(1, 4, 'b', mine), left('b', 'a')], ['reordered']],
    ['empty while it holds an item', [add(0, 1, 'a'), take(2, 3, null), left('a')], ['stale-read']],
  ]);
});

describe('a stream with a group', () => {
  const ack = (value, rest) => call('ack', 4, 5, { arg: 'a', value, ...rest });
  const last = (delivered, ...pending) => read(90, 91, { items: ['a'], delivered, pending });
  const delivery = [add(0, 1, 'a'), take(2, 3, 'a')];
  judges('stream', [
    ['an item delivered and acknowledged', [...delivery, ack(1), last(1)], []],
    ['an unknown acknowledgement', [...delivery, ack(0, unknown), last(1, 'a')], []],
    ['a forgotten delivery', [...delivery, last(0)], ['doubled-write', 'lost-write']],
    ['a forgotten pending entry', [...delivery, ack(0), last(1)], ['lost-write']],
    ['a forgotten acknowledgement', [...delivery, ack(1), last(1, 'a')], ['lost-write']],
    ['a delivery to nobody', [add(0, 1, 'a'), last(1, 'a')], ['lost-write']],
    ['a lost entry', [add(0, 1, 'a'), add(2, 3, 'b'), take(4, 5, 0, unknown), last(0)], ['lost-write']],
  ]);
});

describe('transactions', () => {
  const entry = (start, arg, count) => add(start, start + 1, arg, { value: { count, length: count } });
  const last = (count, ...items) => read(90, 91, { count, length: items.length, items });
  judges('ledger', [
    ['whole ones', [entry(0, 'a', 1), entry(2, 'b', 2), last(2, 'a', 'b')], []],
    ['half of one', [add(0, 1, 'a', unknown), last(1)], ['torn-transaction']],
    [
      'a double that an unknown one hides',
      [entry(0, 'a', 1), add(2, 3, 'b', unknown), last(2, 'a', 'a')],
      ['doubled-write'],
    ],
  ]);
});

describe('errors', () => {
  const raising = (code) => [read(0, 1, 0, { ...failed, error: { code, message: code } })];

  it('allows an outage only to a client that was cut off', () => {
    expect(rulesBroken('counter', raising('timeout'), () => true)).toEqual([]);
    expect(rulesBroken('counter', raising('timeout'), () => false)).toEqual(['application-error']);
  });

  it('never allows a refusal to reach the application', () => {
    expect(rulesBroken('counter', raising('NOPERM'), () => true)).toEqual(['application-error']);
  });
});
