import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupOf } from '../keys/groups.ts';
import { createKeyMapper } from '../keys/key-mapper.ts';
import { coverageUnder } from './coverage.ts';
import { shapeOfKey, shapesOfCommand } from './key-shape.ts';
import { judgeTrial } from './judge-trial.ts';
import { addToTrial, EMPTY_TRIAL, TRIAL_MEMORY_MS } from './trial-record.ts';

const { slotOf } = createKeyMapper();

function seen(line, lastSeenAt = 0) {
  const [command, ...keys] = line.split(' ');
  const sameSlot = new Set(keys.map(slotOf)).size === 1;
  return { command, keys: shapesOfCommand(command.toLowerCase(), keys), sameSlot, calls: 1, lastSeenAt };
}

const judge = (lines, groups?, keys?) =>
  judgeTrial(
    lines.map((line) => seen(line)),
    { type: 'crc16', groups },
    { sample: keys?.map((key) => ({ db: 0, key, keys: 1, bytes: 100 })) },
  );
const statuses = ({ commands }) => commands.map(({ status }) => status);
const wordOf = (number) => [...String(number)].map((digit) => 'abcdefghij'[digit]).join('');

test.each([
  ['bull:sendEmail:wait', 'bull:sendEmail:wait'],
  ['v2:user:1234:friends', 'v2:user:*:friends'],
  ['{user:7}:cart', '{user:*}:cart'],
  ['user_7_cart', 'user_*_cart'],
  ['sess:7c9e6679-7425-40de-944b-e07fc1f90ae7', 'sess:*'],
  ['sess:kQzWnRtYbLpXvHdG', 'sess:*'],
  ['login:ada@example.com', 'login:*'],
  ['bull:send mail:wait', 'bull:send mail:wait'],
  ['search:a text of many more words', 'search:*'],
  ['x{1234}:cart', 'x{*}:cart'],
  ['celery\x06\x163', 'celery\x06\x163'],
  [Buffer.from('id:\xff\xfe', 'latin1'), 'id:*'],
  [`page:${'x'.repeat(1e6)}`, 'page:**'],
])('the shape of a key holds no id: %#', (key, shape) => expect(shapeOfKey(key)).toBe(shape));

test('a group that is said to cover a command holds all its keys', () => {
  const key = fc.string({ unit: fc.constantFrom(...'ab1:{}*é -@', 'lock'), minLength: 1 });
  const pattern = fc.constantFrom('a*', '*b', 'a:*', '*:lock', '?', '{*', '*1*', 'b:?*', '[^a]*');
  const groups = fc.dictionary(fc.constantFrom('x', 'y'), fc.array(pattern, { minLength: 1, maxLength: 3 }));
  let covered = 0;
  const property = fc.property(key, key, groups, (a, b, groups) => {
    const command = { keys: shapesOfCommand('sinter', [a, b]), sameSlot: false };
    const { group } = coverageUnder({ type: 'crc16', groups })(command);
    if (group && ++covered) expect([groupOf(groups, a), groupOf(groups, b)]).toEqual([group, group]);
  });
  fc.assert(property, { seed: 14, numRuns: 500 });
  expect(covered).toBeGreaterThan(10);
});

test('groups are proposed for queues and fixed keys, and joined where commands share a key', () => {
  const lines = [
    'EVAL bull:mail:wait bull:mail:17',
    'EVAL bull:video:17:lock bull:video:17',
    'EVAL shop:jobs:wait shop:jobs:active',
    'LMOVE inbox outbox',
    'RENAME outbox sent',
    'MULTI {user:1}:cart {user:1}:orders',
  ];
  const judged = judge(lines, { mine: ['x:*'] });
  expect(judged.suggestedGroups).toEqual({
    bull: ['bull:*'],
    inbox: ['inbox', 'outbox', 'sent'],
    mine: ['x:*'],
    'shop-jobs': ['shop:jobs:*'],
  });
  expect(statuses(judged)).toEqual([...Array(5).fill('needs-group'), 'covered']);
  expect(statuses(judge(lines, judged.suggestedGroups))).toEqual(Array(6).fill('covered'));
});

test.each([
  'SINTER user:1:friends user:2:friends',
  'SINTER user:ada:friends user:bob:friends',
  'MULTI user:1:cart user:1:orders',
  'MULTI leaderboard user:1',
])('no group is proposed for %s', (line) => {
  expect(judge([line])).toMatchObject({ commands: [{ status: 'unfixable' }], suggestedGroups: {} });
});

test('no group is proposed that would take most of the keys', () => {
  const sampleOf = (prefix) => Array.from({ length: 200 }, (_, i) => `${prefix}:${i}`);
  expect(judge(['MULTI job:queue job:7'], {}, sampleOf('user')).suggestedGroups).toEqual({ job: ['job:*'] });
  expect(statuses(judge(['MULTI job:queue job:7'], {}, sampleOf('job')))).toEqual(['unfixable']);
});

test('a group that separates keys of one hash tag is noticed, and repaired where it can be', () => {
  const judged = judge(['RENAME draft:{site} live:{site}'], { drafts: ['draft:*'] });
  expect(judged).toMatchObject({ commands: [{ status: 'needs-group' }] });
  expect(judged.suggestedGroups).toEqual({ drafts: ['draft:*', 'live:{site}'] });
});

test('a place that holds many words is taken for an id from then on', () => {
  const lines = Array.from({ length: 40 }, (_, i) => `RENAME tmp:${wordOf(i)} home:${wordOf(i)}`);
  const record = lines.reduce((soFar, line) => addToTrial(soFar, [seen(line)], 0), EMPTY_TRIAL);
  expect(record.commands).toMatchObject([{ keys: ['home:*', 'tmp:*'], calls: 40 }]);
});

test('a record stays small whatever comes, loses no call, and forgets after seven days', () => {
  const flood = Array.from({ length: 5000 }, (_, i) => seen(`RENAME ${[...wordOf(i)].join(':')} x`));
  const record = addToTrial(EMPTY_TRIAL, flood, 0);
  expect(JSON.stringify(record).length).toBeLessThan(100_000);
  expect(record.commands.reduce((sum, { calls }) => sum + calls, 0)).toBe(5000);
  expect(judgeTrial(record.commands, { type: 'crc16' }).commands.at(-1)).toMatchObject({
    command: 'OTHERS',
    status: 'unfixable',
  });
  expect(addToTrial(record, [], TRIAL_MEMORY_MS + 1).commands).toEqual([]);
});

test('the heartbeats of hosts with generated names take one entry, and each database has its own', () => {
  const beats = Array.from({ length: 200 }, (_, i) =>
    seen(`MULTI processes web-7d9f8b-${wordOf(i + 100)}:7:cf85a04bf8e6`),
  );
  const { commands } = addToTrial(EMPTY_TRIAL, [...beats, { ...beats[0], db: 2 }], 0);
  expect(commands).toMatchObject([{ keys: ['*:*:*', 'processes'], calls: 200 }, { db: 2 }]);
});

test('a batch is forgotten when its client begins to split it, unless another client still sends it whole', () => {
  const whole = { ...seen('MULTI page:1 user:1'), batch: true };
  const split = { ...whole, split: true };
  const after = (...reports) => reports.reduce((record, entry) => addToTrial(record, [entry], 0), EMPTY_TRIAL).commands;
  expect(after(whole, split)).toEqual([split]);
  expect(after(whole, split, whole, split)).toHaveLength(2);
  expect(after(whole, { ...split, db: 1 })).toHaveLength(2);
});
