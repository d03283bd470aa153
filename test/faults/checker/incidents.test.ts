import { describe, expect, it } from 'vitest';
import { checkIncidents } from './incidents.ts';

const call = (verb, start, value, rest) => ({
  ...{ client: Symbol(), seq: start, kind: 'counter', key: 'k', outcome: 'ok' },
  ...{ verb, start, end: start + 1, value, ...rest },
});
const add = (start, value, rest) => call('add', start, value, rest);
const read = (start, value, rest) => call('read', start, value, rest);
const last = (value, rest) => read(90, value, { client: 'auditor', ...rest });
const unknown = { outcome: 'unknown' };
const concerns = () => true;

/** The rules that are broken, and the excuses that were used. */
function judge(history, incident) {
  const { violations, excused } = checkIncidents(history, [{ mayFail: () => false, ...incident }]);
  const broken = [...new Set(violations.map(({ rule }) => rule))];
  return { ...(broken.length > 0 && { broken }), ...Object.fromEntries(Object.entries(excused).filter(([, n]) => n)) };
}

describe('a crash', () => {
  const copyOf = (value, rest) => new Map([['k', read(20, value, { client: 'auditor', ...rest })]]);
  const crashOf = (copies, givenUp) => ({ crash: { concerns, at: 25, copies, givenUp } });
  const before = [add(0, 1), add(2, 2), add(4, 3), read(6, 3)];
  const goingOnFrom = (value) => [...before, add(30, value + 1), last(value + 1)];
  const [one, two, three] = [1, 2, 3].map((value) => copyOf(value));

  it.each([
    ['excuses the writes that no copy has', 2, [one, two], [], { noCopy: 1 }],
    ['does not excuse going on from the older copy', 1, [one, two], [], { noCopy: 1, broken: ['lost-write'] }],
    ['excuses nothing if a copy is whole', 2, [two, three], [], { broken: ['lost-write'] }],
    ['counts apart what an operator gave up', 1, [one, two], [two], { noCopy: 1, givenUp: 1 }],
  ])('%s', (_, value, copies, givenUp, verdict) =>
    expect(judge(goingOnFrom(value), crashOf(copies, givenUp))).toEqual(verdict),
  );

  it('lets an item be popped again only if no copy has the first pop', () => {
    const kind = 'queue';
    const take = (start) => call('take', start, 'a', { kind });
    const history = [
      add(0, 1, { kind, arg: 'a' }),
      add(2, 2, { kind, arg: 'b' }),
      take(4),
      take(30),
      last(['b'], { kind }),
    ];
    const [older, newer] = [['a', 'b'], ['b']].map((items) => copyOf(items, { kind }));
    expect(judge(history, crashOf([older]))).toEqual({ noCopy: 1 });
    expect(judge(history, crashOf([older, newer])).broken).toContain('doubled-write');
  });

  it('still judges a stream whose group no copy has', () => {
    const kind = 'stream';
    const state = (items, hasGroup = false) => ({ items, hasGroup, delivered: 0, pending: [] });
    const refused = call('take', 28, undefined, { kind, outcome: 'failed', error: new Error('NOGROUP No such key') });
    const history = (items) => [
      add(0, '1-0', { kind, arg: 'a' }),
      refused,
      add(30, '2-0', { kind, arg: 'b' }),
      last(state(items), { kind }),
    ];
    const crash = (hasGroup) => crashOf([copyOf(state([], hasGroup), { kind })]);
    expect(judge(history(['b']), crash(false))).toEqual({ noCopy: 1 });
    expect(judge(history([]), crash(false)).broken).toEqual(['lost-write']);
    expect(judge(history(['b']), crash(true)).broken).toEqual(['application-error']);
  });
});

describe('the loss of a primary', () => {
  const died = { loss: { concerns, from: 10, to: 20 } };
  const cutOff = { loss: { ...died.loss, cutOffUntil: () => 50 } };
  const undone = (readAt) => [add(0, 1), add(10, undefined, unknown), read(readAt, 2), read(40, 1), last(1)];
  const stale = (readAt, value) => [add(0, 1), add(2, 2), add(30, 3), read(readAt, value), last(3)];
  const kind = 'register';
  const write = (start, arg, rest) => call('write', start, 'OK', { kind, arg, ...rest });
  const register = (...calls) => [write(0, 'a'), write(2, 'b'), ...calls];
  const shows = (start, value) => read(start, value, { kind });
  const BROKEN = { broken: ['stale-read'] };

  it.each([
    ['a read of a write that is then undone', undone(12), died, { undoneReads: 1 }],
    ['the same read from the new primary', undone(30), died, BROKEN],
    ['an old value for a client that is cut off', stale(40, 2), cutOff, { cutOffReads: 1 }],
    ['the same for too long', stale(60, 2), cutOff, BROKEN],
    ['the same from a primary that is dead', stale(40, 2), died, BROKEN],
    ['a value that the former primary had replaced', stale(40, 1), cutOff, BROKEN],
    [
      'a register that is undone',
      register(write(10, 'c', unknown), shows(12, 'c'), last('b', { kind })),
      died,
      { undoneReads: 1 },
    ],
    ['a register that loses an acknowledged write', register(shows(12, 'b'), last('a', { kind })), died, BROKEN],
    ['a register that is old', register(write(30, 'c'), shows(40, 'b')), cutOff, { cutOffReads: 1 }],
    ['a register that is too old', register(write(30, 'c'), shows(40, 'a')), cutOff, BROKEN],
  ])('%s', (_, history, incident, verdict) => expect(judge(history, incident)).toEqual(verdict));
});
