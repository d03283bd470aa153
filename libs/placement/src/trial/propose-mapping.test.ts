import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupOf } from '../keys/groups.ts';
import { createKeyMapper } from '../keys/key-mapper.ts';
import { resolveKeyMapping } from '../keys/key-mapping.ts';
import { homeSlot } from '../keys/spread.ts';
import { judgeTrial } from './judge-trial.ts';
import { shapesOfCommand } from './key-shape.ts';
import { addToTrial, EMPTY_TRIAL } from './trial-record.ts';

const idOf = (number) => createHash('md5').update(String(number)).digest('hex');
const countSlots = (keys, { slotOf }) => new Set(keys.map(slotOf)).size;
/** Calls are lines of words, in which `~` stands for a space in a key. */
const keysOf = (line) =>
  line
    .split(' ')
    .slice(1)
    .map((key) => key.replaceAll('~', ' '));

/** A call's line, with any other fields of its entry. */
function seen(line, fields = {}) {
  const [command, keys] = [line.split(' ')[0], keysOf(line)];
  const sameSlot = countSlots(keys, createKeyMapper()) === 1;
  return { command, keys: shapesOfCommand(command.toLowerCase(), keys), sameSlot, calls: 1, lastSeenAt: 0, ...fields };
}

/** A sample of `count` keys, with a number for `#` and a hash for `%`. */
const stored = (name, count = 200, db = 0) =>
  Array.from({ length: count / 10 }, (_, i) => {
    return { db, key: name.replace('#', String(i)).replace('%', idOf(i)), keys: 10, bytes: 1000 };
  });

function judge(calls, sample, { mapping = {}, ...more } = {}) {
  const entries = calls.map((call) => (typeof call === 'string' ? seen(call) : call));
  const present = resolveKeyMapping({ type: 'crc16', ...mapping });
  return judgeTrial(addToTrial(EMPTY_TRIAL, entries, 0).commands, present, { sample: sample.flat(), ...more });
}

/** The proposal, once it is known that each line runs under it and that taking it leaves nothing more to propose. */
function propose(calls, sample, options = {}) {
  const mapping = judge(calls, sample, options).suggestedKeyMapping;
  const lines = calls.filter((call) => typeof call === 'string');
  expect(lines.filter((line) => countSlots(keysOf(line), createKeyMapper(mapping)) > 1)).toEqual([]);
  expect(judge(calls, sample, { ...options, mapping }).suggestedKeyMapping).toEqual(mapping);
  return mapping;
}

/** What MONITOR shows of these libraries, cut down to the keys of each call or transaction. */
const jobSystems = (host, queue) => {
  const [beat, id] = [`${host}:14066:cf85a04bf8e6`, 'e7823543-7955-424d-9641-835510ccc75a'];
  const priorities = (list) => [list, `${list}\x06\x163`].join(' ');
  return [
    `MULTI stat:processed stat:processed:2027-01-02 stat:failed ${beat}:workers`,
    `MULTI processes ${beat} ${beat}-signals`,
    `MULTI queues queue:${queue}`,
    `BRPOP ${priorities(queue)} ${priorities('celery')}`,
    `MULTI ${priorities(`celery@${host}.celery.pidbox`)}`,
    `BRPOP ${priorities(`${id}.reply.celery.pidbox`)}`,
    `MULTI celery-taskset-meta-${id}.j celery-taskset-meta-${id}.t`,
    'MULTI unacked unacked_index',
    `MULTI rq:queues rq:job:${id} rq:queue:${queue} rq:job::${id}:dependencies`,
    `EVAL bull:${queue}:wait bull:${queue}:17`,
  ];
};
const JOBS = jobSystems('3f9a1c27b0de', 'mail');

test.each([
  ['cache:#', 'cache:*'],
  [':1:django.contrib.sessions.cache%', ':1:django.contrib.sessions.*'],
  ['flask_cache_%', 'flask_cache_*'],
  ['app:page:#:html', 'app:page:*'],
  [' my page #', '[ ]my page *'],
  ['{user:#}:cart', '{user:*'],
])('job systems stay at home beside %s, with their backlog and the names yet to come', (cache, pattern) => {
  const backlog = ['bull:idle:#', 'rq:job:%', 'celery-task-meta-%'].map((name) => stored(name, 5000));
  const list = { db: 0, key: 'queue:default', keys: 1, bytes: 1e9 };
  const mapping = propose(JOBS, [stored(cache), ...backlog, list]);
  expect(mapping).toEqual({ type: 'crc16', spread: { 0: [pattern] } });
  const later = jobSystems('cache-2', 'video').flatMap(keysOf);
  expect(new Set(later.map(createKeyMapper(mapping).slotOf))).toEqual(new Set([homeSlot(0)]));
});

test.each([
  ['bare ids', '%', 'web'],
  ['a prefix that a host may have', 'web-#', '3f9a1c27b0de'],
])('with %s every key is spread, and each job system gets a group of its own', (_, cache, host) => {
  const { spread, groups } = propose(jobSystems(host, 'mail'), [stored(cache)]);
  expect([spread, Object.keys(groups)]).toEqual([undefined, ['bull', 'celery', 'rq', 'sidekiq']]);
  const groupsOf = (line) => [...new Set(keysOf(line).map((key) => groupOf(groups, key)))].join();
  const expected = [...Array(3).fill('sidekiq'), ...Array(5).fill('celery'), 'rq', 'bull'];
  expect(jobSystems('web-2', 'mail').map(groupsOf)).toEqual(expected);
});

test.each([
  [
    'passes by a shape that was seen with other keys',
    ['SINTER user:1:friends user:2:friends'],
    ['user:#:profile', 'user:#:friends'],
    { spread: { 0: ['user:*:profile'] } },
  ],
  [
    'takes no notice of what a hash tag keeps together',
    ['MULTI cart:{1}:a cart:{1}:b'],
    ['cart:{#}:a'],
    { spread: { 0: ['cart:{*'] } },
  ],
  [
    'leaves the keys that a script does not declare',
    ['EVAL shop:jobs:wait shop:jobs:active'],
    ['shop:jobs:#', 'shop:page:#'],
    { spread: { 0: ['shop:page:*'] } },
  ],
  [
    'keeps a database whole if most keys are used together',
    ['SINTER user:1 user:2'],
    ['user:#'],
    { spread: { 0: [] } },
  ],
  [
    'groups tagged keys with the untagged ones beside them',
    ['MULTI lock:7 {lock:7}:waiting'],
    ['page:#'],
    { spread: { 0: ['page:*'] }, groups: { lock: ['lock:*', '{lock:*}:waiting'] } },
  ],
  [
    'names keys that have spaces',
    ['LMOVE new~orders ~old~orders'],
    ['%'],
    { groups: { 'new-orders': ['[ ]old orders', 'new orders'] } },
  ],
])('a proposal %s', (_, lines, names, expected) => {
  expect(
    propose(
      lines,
      names.map((name) => stored(name)),
    ),
  ).toEqual({ type: 'crc16', ...expected });
});

test('a small database stays whole, unless its keys are busy', () => {
  const mapping = { spread: { 1: [], 2: [] } };
  const sample = [stored('page:#', 10_000), stored('rate:#', 200, 1), stored('sess:%', 2000, 2)];
  expect(propose([], sample, { mapping }).spread).toEqual({ 0: ['page:*'], 1: [], 2: ['sess:*'] });
  const calls = [{ db: 1, shape: 'rate:*', calls: 5000 }];
  expect(propose([], sample, { mapping, calls }).spread[1]).toEqual(['rate:*']);
  expect(propose([], [stored('page:#', 50)]).spread).toEqual({ 0: [] });
});

test('a mapping that the user set is kept, but for a pattern under which a command cannot run', () => {
  const sample = [stored('page:#'), stored('user:#', 400)];
  for (const mapping of [
    { spread: { 0: ['p*', 'user:*'] } },
    { groups: { mine: ['x*'] } },
    { type: 'numeric', width: 9 },
  ]) {
    expect(propose([], sample, { mapping })).toEqual({ type: 'crc16', ...mapping });
  }
  const mapping = { spread: { 0: ['p*', 'user:*'] } };
  expect(propose(['RENAME past present'], sample, { mapping })).toMatchObject({
    ...mapping,
    groups: { past: ['past', 'present'] },
  });
  expect(propose(['SINTER user:1 user:2'], sample, { mapping }).spread).toEqual({ 0: ['p*'] });
  expect(judge([], sample, { keepsSpread: true }).suggestedKeyMapping).toEqual({ type: 'crc16' });
});

test('a batch keeps its keys at home, and the trial says what splitting it would spread', () => {
  const batch = seen('MULTI :1:page:1 :1:user:1', { batch: true });
  const sample = [stored(':1:page:#', 600), stored(':1:user:#'), stored(':1:menu:#')];
  const { databases, withSplitTransactions } = judge([batch], sample);
  expect(databases).toMatchObject([{ spread: [':1:menu:*'], homeShare: 0.8 }]);
  expect(withSplitTransactions).toMatchObject([{ spread: [':1:menu:*', ':1:page:*', ':1:user:*'], homeShare: 0 }]);
  expect(judge([{ ...batch, split: true }], sample).databases).toEqual(withSplitTransactions);
  expect(judge([{ ...batch, batch: undefined }], sample).withSplitTransactions).toEqual([]);
});

test('whatever was seen runs under the proposal, and a command that is called covered runs already', () => {
  const part = fc.constantFrom('user', 'page', '17', '{user}', '{17}', 'x{17}', 'a~b', 'queue', '');
  const key = fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join(':') || 'x');
  const line = fc.tuple(fc.constantFrom('MULTI', 'EVAL', 'SINTER'), key, key).map((words) => words.join(' '));
  const spread = fc.subarray(['*', 'user:*', 'page:*', '*7']).map((patterns) => ({ 0: patterns }));
  const sample = [stored('user:#'), stored('page:#:user'), stored('%')];
  const property = fc.property(fc.array(line, { maxLength: 4 }), spread, (lines, spread) => {
    propose(lines, sample, { mapping: { spread } });
    const mapper = createKeyMapper(resolveKeyMapping({ type: 'crc16', spread }));
    const isCovered = (line) => judge([line], [], { mapping: { spread } }).commands[0].status === 'covered';
    expect(lines.filter((line) => isCovered(line) && countSlots(keysOf(line), mapper) > 1)).toEqual([]);
  });
  fc.assert(property, { seed: 27, numRuns: 60 });
});
