import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { findProgram } from '@slotwise/cli/sandbox';
import { hasEnded } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { keysOn } from '../harness/keyspace.ts';
import { staleConnection } from '../operations/setup.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const compiler = findProgram('cc');

test.skipIf(!compiler).for([
  ['as the fence goes up', (migration, unblocks) => unblocks > 2],
  ['for longer than a fence waits', ({ reason = '', waitingFor = '' }) => /cannot unblock/.test(reason + waitingFor)],
])('a write that is blocked in a module %s reaches the new owner', async ([, isTimeToFinish]) => {
  const module = join(bed.coordinator.dir, `slow-${bed.coordinator.port}-${Date.now()}.so`);
  execFileSync(compiler, ['-shared', '-fPIC', '-o', module, join(import.meta.dirname, 'blocking-module.c')]);
  const cluster = await bed.cluster({ nodes: 2, redis: { config: [`loadmodule ${module}`] } });
  const { slot, node } = await cluster.locate('key');
  const source = cluster.server(node);
  const written = (await staleConnection(cluster, node)).call('SLOW.SET', 'key');
  await expect.poll(() => source.admin.info('clients')).toContain('blocked_clients:1');

  const started = await cluster.start({ moves: [{ slots: String(slot), to: node === 'n1' ? 'n2' : 'n1' }] });
  await expect
    .poll(async () => {
      const migration = await bed.api.getMigration({ name: cluster.name, id: started.id });
      const unblocks = Number(/unblock:calls=(\d+)/.exec(await source.admin.info('commandstats'))?.[1]);
      return hasEnded(migration) || isTimeToFinish(migration, unblocks);
    })
    .toBe(true);
  await source.admin.call('SLOW.FINISH');
  expect(await written).toBe('OK');
  expect(await cluster.waitFor(started)).toMatchObject({ state: 'completed' });
  expect(await (await cluster.connect()).get('key')).toBe('late');
  expect(await keysOn(source)).toEqual([]);
});
