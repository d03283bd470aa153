import { FINDING_CODES } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { slotwise } from '../../cli/run.ts';
import { REDIS_8 } from '../../harness/newer-servers.ts';
import { smallDiskMissing } from '../../harness/small-disk.ts';
import { checks, finding, problem, startBed, untilArmed } from '../setup.ts';
import * as coordinatorCases from './coordinator-cases.ts';
import * as loadCases from './load-cases.ts';
import * as serverCases from './server-cases.ts';

/**
 * Each case brings its finding about. It gives the cluster, a `remedy` that does what the finding advises, and
 * optionally what else the finding `shows`.
 */
const CASES = { ...loadCases.CASES, ...serverCases.CASES, ...coordinatorCases.CASES };

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_HEALTH_INTERVAL_MS: '150', SLOTWISE_DOWN_AFTER_MS: '2000' })));
afterAll(() => bed.stop());

test('every finding has a case', () => expect(Object.keys(CASES).sort()).toEqual(FINDING_CODES.toSorted()));

test.concurrent.for(Object.keys(CASES))(
  '%s is raised, and its remedy clears it',
  async (code, { expect, skip, onTestFinished }) => {
    if (code === 'disk-low' && smallDiskMissing) skip();
    if (code === 'vector-updates-lost' && REDIS_8.missing) skip();
    const { cluster, remedy, shows } = await CASES[code](bed);
    onTestFinished(async () => {
      cluster.stopTraffic?.();
      // The checks of thirty clusters would slow the remaining cases.
      await cluster.api.deleteCluster({ name: cluster.name, query: { unreachable: 'skip' } });
    });
    let raised;
    await expect
      .poll(async () => (raised = await finding(cluster, code)), { interval: 500 })
      .toMatchObject({ code, ...shows });
    await remedy(raised);
    await expect.poll(() => finding(cluster, code), { interval: 500 }).toBeUndefined();
  },
);

test('an acknowledgement outlasts a restart, lapses when the facts change, and can be withdrawn', async () => {
  const { cluster } = await CASES['uneven-slots'](bed);
  const { name } = cluster;
  const doctor = (...words) => slotwise(bed.coordinator, ['doctor', name, ...words]);
  const advice = await doctor();
  expect(advice.code).toBe(3);
  const [, id] = /--acknowledge (uneven-slots\S+)/.exec(advice.out);
  expect(await doctor('--acknowledge', id)).toMatchObject({ code: 0, out: expect.stringMatching(/Acknowledged by/) });
  await bed.coordinator.restart();
  expect((await bed.api.diagnose({ name })).acknowledged).toMatchObject([{ id, by: expect.any(String) }]);
  expect((await bed.api.listAudit({ query: { cluster: name } })).items).toContainEqual(
    expect.objectContaining({ action: 'acknowledgeFinding', detail: expect.stringContaining(id) }),
  );

  expect(await doctor('--reopen', id)).toMatchObject({ code: 3 });
  await bed.api.acknowledgeFinding({ name, id });
  await cluster.migrate({ moves: [{ slots: '4000-4999', to: 'n2' }] });
  expect((await finding(cluster, 'uneven-slots')).id).not.toBe(id);
  await expect(bed.api.acknowledgeFinding({ name, id: 'node-down' })).rejects.toMatchObject(problem('not-found'));
});

test('an empty store node that restarts has lost nothing', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  await checks(cluster, 'n1', 3);
  await cluster.server('n1').restart();
  await untilArmed(cluster, 'n1');
  expect(await finding(cluster, 'keys-lost')).toBeUndefined();
});
