import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { groupUnused, regroup } from './remaps.ts';
import { Rig } from './rig.ts';
import { isBefore, STEP_NAMES, STEPS_OF_A_MOVER } from './steps.ts';
import { MIXED_TAGS as TAGS } from './traffic/keys.ts';

let rig;
beforeAll(async () => void (rig = await Rig.start({ tickMs: 45 })));
afterAll(() => rig?.stop());

/** Three busy slots. The first has a big key, so a scan commits it after the others. */
const [tag] = TAGS;
const moveTo = (to) => ({
  moves: [
    {
      slots: TAGS.slice(0, 3)
        .map((each) => rig.slotOf(each))
        .join(),
      to,
    },
  ],
});

const otherEnd = () => (rig.nodeOf(tag).id === 'n1' ? 'n2' : 'n1');

/** Moves the slots between n1 and n2 under a fault, and has the checker judge all of it. The next case moves them back. */
async function survive(fault) {
  const migration = await rig.strike(moveTo(otherEnd()), { tag, ...fault });
  const isParted = new Set(TAGS.slice(0, 3).map((each) => rig.nodeOf(each))).size > 1;
  const gathered = isParted ? await rig.migrate(moveTo(rig.nodeOf(tag).id)) : undefined;
  expect(await rig.audit()).toEqual([]);
  expect(migration.struck).toBe(true);
  if (gathered) expect(gathered).toMatchObject({ state: 'completed' });
  return migration;
}

it('keeps one copy, the newest, when a batch is stored and its reply is lost', async () => {
  const migration = await survive({ fault: 'cut-link', step: 'copy', side: 'reply' });
  expect(migration).toMatchObject({ state: 'completed', reason: expect.stringContaining('Began again') });
});

it('checks again when a connection breaks during the check', async () => {
  expect(await survive({ fault: 'cut-link', step: 'check' })).toMatchObject({ state: 'completed' });
});

describe('a coordinator that is stopped inside a freeze', () => {
  it.each(['freeze', 'drain', 'commit'])('goes on from %s', async (step) => {
    expect(await survive({ fault: 'stop-coordinator', step })).toMatchObject({ state: 'completed' });
  });

  it('undoes a freeze that has run out of time meanwhile', async () => {
    const { version } = rig.map;
    await survive({ fault: 'stop-coordinator', step: 'commit', maxFreezeMs: 1000, ms: 1100 });
    const { items } = await rig.api.listMapVersions({ name: rig.cluster.name });
    const reasons = items.filter((map) => map.version > version).map(({ reason }) => reason.split(' ', 2).join(' '));
    expect(reasons.toReversed().slice(0, 2)).toEqual([expect.stringMatching(/^Freezing/), 'Freeze undone']);
  });
});

it('spares a client that sleeps through the removal of its node any error', async () => {
  for (const client of rig.clients) client.signal('SIGSTOP');
  const removal = await rig.migrate({ removeNodes: ['n3'] });
  for (const client of rig.clients) client.signal('SIGCONT');
  await rig.migrate({
    addNodes: [rig.cluster.server('n3').node],
    moves: [{ slots: `${rig.slotOf(TAGS[5])}`, to: 'n3' }],
  });
  expect(await rig.audit()).toEqual([]);
  expect(removal.report.safeToSwitchOff).toEqual(['n3']);
});

it('unblocks a client whose name reads like the fields of CLIENT LIST', async () => {
  const redis = await rig.cluster.connect({ name: 'app=web,id=blue' });
  const key = `${tag}:jobs`;
  const popped = redis.blpop(key, 0);
  await expect.poll(() => rig.nodeOf(key).admin.client('LIST')).toMatch(/id=blue .* flags=b/);
  expect(await rig.migrate(moveTo(otherEnd()))).toMatchObject({ state: 'completed', slotsMoved: 3 });
  await redis.rpush(key, 'job');
  expect(await popped).toEqual([key, 'job']);
  await redis.quit();
  expect(await rig.audit()).toEqual([]);
});

it.each(['copy', 'publish', 'clean-up'])(
  'deletes no last copy when the nodes go back to older files in %s',
  async (step) => {
    expect(await survive({ fault: 'restore-older-files', step })).toMatchObject({ state: 'completed' });
  },
);

it.each(['track', 'commit', 'clean-up'])('goes on after its disk was full in %s', async (step) => {
  expect(await survive({ fault: 'full-disk', step })).toMatchObject({ state: 'completed' });
});

it.each([
  ['acl-load-source', 'drain'],
  ['acl-load-source', 'clean-up'],
  ['acl-load-target', 'commit'],
  ['plain-client', 'publish'],
])('survives %s in %s', async (fault, step) => {
  expect(await survive({ fault, step })).toMatchObject({ state: 'completed' });
});

it('opens the replication link again when it is dropped', async () => {
  const migration = await survive({ fault: 'cut-change-feed', step: 'verify' });
  expect(migration).toMatchObject({
    state: 'completed',
    reason: expect.stringContaining('replication link'),
    sources: [{ mover: 'stream' }],
  });
});

it.each([
  ['fail-fork', 'track', 'BGSAVE failed'],
  ['fill-spool', 'copy', 'spool is full'],
])('goes on by scanning after the fault %s', async (fault, step, reason) => {
  const { state, sources } = await survive({ fault, step, ms: fault === 'fail-fork' ? 10_000 : 1000 });
  expect([state, sources[0].mover, sources[0].moverReason]).toEqual([
    'completed',
    'scan',
    expect.stringContaining(reason),
  ]);
  const { admin } = rig.cluster.server(sources[0].node);
  expect(JSON.stringify(await admin.config('GET', 'rdbcompression'))).toContain('yes');
});

describe('a change of the key mapping', () => {
  beforeAll(async () => rig.nodeOf(tag).id === 'n1' || (await rig.migrate(moveTo('n1'))));

  it.each([
    ['abort', 'commit', 'stream', 'aborted'],
    ['kill-coordinator', 'commit', 'scan', 'completed'],
    ['kill-coordinator', 'publish', 'stream', 'completed'],
    ['kill-source', 'drain', 'stream', 'completed'],
    ['kill-target', 'publish', 'scan', 'completed'],
    ['restore-older-files', 'clean-up', 'stream', 'completed'],
  ])('that moves keys survives %s in %s of the %s', async (fault, step, mover, state) => {
    const migration = await rig.strike(regroup(rig, 'n2'), { tag, fault, step, mover });
    expect(rig.nodeOf(tag).id).toBe(state === 'completed' ? 'n2' : 'n1');
    if (state === 'completed') await rig.migrate(regroup(rig, 'n1'));
    expect(await rig.audit()).toEqual([]);
    expect(migration).toMatchObject({ struck: true, state });
  });

  it.each([
    ['kill-coordinator', 'drain'],
    ['kill-target', 'commit'],
  ])('of unused names survives %s in %s', async (fault, step) => {
    const migration = await rig.strike(groupUnused(rig), { tag, fault, step, mover: 'scan' });
    expect(await rig.audit()).toEqual([]);
    expect(migration).toMatchObject({ struck: true, state: 'completed' });
  });

  it('is refused if one of its names comes into use after the search', async () => {
    const change = groupUnused(rig);
    const key = change.keyMapping.groups.unused[0].replace('*', tag);
    const { admin } = rig.nodeOf(key);
    const write = { tag: key, step: 'freeze', mover: 'scan', strike: ({ release }) => admin.set(key, 1).then(release) };
    const migration = await rig.strike(change, write);
    expect(migration).toMatchObject({ state: 'failed', reason: expect.stringContaining(`The key ${key} on node`) });
    await admin.del(key);
  });
});

const ENDS = ['source', 'target'];
const CASES = [...STEP_NAMES.map((step) => [step, 'stream']), ...STEPS_OF_A_MOVER.map((step) => [step, 'scan'])];

describe.each(CASES)('in the step %s of the %s', (step, mover) => {
  it('an abort leaves the slots that were not committed with their source', async () => {
    const { state, slotsMoved } = await survive({ fault: 'abort', step, mover });
    if (isBefore(step, 'publish')) expect([state, slotsMoved]).toEqual(['aborted', 0]);
    else
      expect([state, slotsMoved]).toEqual(step === 'clean-up' || slotsMoved === 3 ? ['completed', 3] : ['aborted', 2]);
  });

  it('a killed coordinator finishes the job once it is started again', async () => {
    expect(await survive({ fault: 'kill-coordinator', step, mover })).toMatchObject({
      state: 'completed',
      slotsMoved: 3,
    });
  });

  // The two ends take turns, and both are killed once clients know of the commit. `npm run soak` tries every pair.
  const turn = (STEP_NAMES.indexOf(step) + Number(mover === 'scan')) % ENDS.length;
  it.each(step === 'publish' ? ENDS : [ENDS[turn]])('a killed %s loses nothing', async (end) => {
    const { state, report } = await survive({ fault: `kill-${end}`, step, mover });
    expect(state).toBe('completed');
    if (end === 'target') expect(report.kept.length > 0).toBe(step === 'publish');
  });
});
