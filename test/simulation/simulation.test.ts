import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { yieldProcessors } from '../harness/yield-processors.ts';
import { COORDINATOR_BUGS } from '../planted/coordinator-bugs.ts';
import { copyWith } from '../planted/copy.ts';

const SIMULATOR = join(import.meta.dirname, '../dist/simulate.js');

/** The longest of these takes half a minute of processor time, and gets only what other tests leave of it. */
const HUNG_MS = 900_000;
vi.setConfig({ testTimeout: HUNG_MS });

/** Unlike most programs in the tests, the simulator gains from being optimized early. */
const OPTIONS = { timeout: HUNG_MS, env: { ...process.env, NODE_OPTIONS: '' } };

const run = (program, args) =>
  new Promise((resolve) => {
    const child = execFile(process.execPath, [program, ...args.map(String)], OPTIONS, (error, stdout, stderr) => {
      resolve({ status: error ? error.code : 0, lines: (stdout + stderr).trim().split('\n') });
    });
    yieldProcessors(child);
  });

const simulate = (...args) => run(SIMULATOR, args);
const simulateWith = (bug, ...args) => run(copyWith(SIMULATOR, COORDINATOR_BUGS[bug]), args);
const onlyFaults = (kinds) => kinds.flatMap((kind) => ['--fault', kind]);

test('thousands of runs break no invariant, and reach every kind of ending', async () => {
  const { status, lines } = await simulate('--seed', 1, '--runs', 3000);
  expect({ status, lines }).toMatchObject({ status: 0 });
  const tally = JSON.parse(lines[0].slice(lines[0].indexOf('{')));
  for (const event of [
    'completed',
    'aborted',
    'failed',
    'thaw',
    'keys remapped',
    'remapped in place',
    'held',
    'failOver',
    'startMigration',
    'followSentinel',
    'promoteReplica',
    'switchover',
    'promoted by position',
    'excused: on no server of the node',
    'takeover',
  ]) {
    expect(tally[event], event).toBeGreaterThan(0);
  }
});

test('a seed replays exactly, and another seed does not', async () => {
  const digestOf = async (seed) => (await simulate('--seed', seed, '--runs', 50)).lines.at(-1);
  const digest = await digestOf(7);
  expect(digest).toMatch(/^[\da-f]{64}$/);
  expect(await digestOf(7)).toBe(digest);
  expect(await digestOf(8)).not.toBe(digest);
});

test.each([
  ['no-fence', 'two-owners'],
  ['commit-after-thaw', 'two-owners|lost-write'],
  ['unknown-commit-failed', 'live-key-changed|lost-write|not-settled|start-failed'],
  ['cache-not-emptied', 'lost-write'],
  ['lagging-replica-promoted', 'lost-write', 'kill primary while a replica lags'],
  ['replica-counted-early', 'lost-write', 'kill primary while a replica catches up'],
  ['positions-ignored', 'lost-write', 'lose power in the whole site'],
  ['silent-replica-not-awaited', 'lost-write', 'lose power in the whole site'],
  ['heir-keeps-leftovers', 'lost-write', 'restart server from its snapshot', 'cut off server'],
  ['delete-without-proof', 'last-copy-deleted', 'restart server from its snapshot'],
  ['remap-fences-one-node', 'two-owners', 'change the key mapping'],
  ['term-user-reused', 'deposed-leader'],
  ['term-not-confirmed', 'deposed-leader'],
  ['lower-terms-kept', 'deposed-leader'],
  ['changes-as-operator', 'deposed-leader'],
])('the planted bug %s is caught as %s', async (bug, rules, ...faults) => {
  const { status, lines } = await simulateWith(bug, ...onlyFaults(faults), '--runs', 20_000);
  expect(lines[0]).toMatch(new RegExp(`^Seed \\d+ breaks (${rules}) `));
  expect(status).toBe(1);
});

// A change to the controller's timing gives a seed other steps. So each of these puts the bug back, runs only the faults
// that brought it out until a seed shows it, and then runs that seed without the bug.
test.each(
  [
    {
      found: 'seed 3618: a worker whose creation timed out stayed on its server',
      bug: 'timed-out-worker-kept',
      faults: ['hold up a new user', 'abort'],
      violation: /breaks not-settled .* still has slotwise-c1-worker-/,
    },
    {
      found: 'seed 4900: a late command to create a data user brought it back after its retirement',
      bug: 'user-name-resent',
      faults: ['hold up a new user', 'rotate password'],
      violation: /breaks two-owners .* User slotwise-c1-data-/,
    },
    {
      found: 'seed 50894: a node never failed over after a switchover was cut short',
      bug: 'switchover-blocks-failover',
      faults: ['kill primary in a switchover'],
      violation: /breaks not-settled /,
    },
    {
      found: 'seed 16795: slots went to a server that had been a replica since their copy was confirmed',
      bug: 'commit-after-promotion',
      faults: ['lose data behind a late answer'],
      violation: /breaks lost-write /,
    },
    {
      found: 'seed 676837: a replica out of reach copied a primary that had restarted from saved users',
      bug: 'replica-login-kept',
      faults: ['restart primary from saved users while a replica is out of reach'],
      violation: /breaks last-copy-deleted .* and copied /,
    },
  ].map((each) => [each.found, each]),
)('%s', async (_, { bug, faults, violation }) => {
  const only = onlyFaults(faults);
  const [report] = (await simulateWith(bug, ...only, '--runs', 2000)).lines;
  expect(report).toMatch(violation);
  expect(await simulate(...only, '--seed', /\d+/.exec(report)[0], '--runs', 1)).toMatchObject({ status: 0 });
});

test('an unknown kind of fault is refused', async () => {
  expect(await simulate('--fault', 'flood')).toEqual({
    status: 2,
    lines: [expect.stringContaining('crash coordinator')],
  });
});
