import { expect, test } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { TestCluster } from '../harness/bed.ts';
import { fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { namesOn, relayedServer } from '../operations/setup.ts';
import { shareBrowser } from './suite.ts';

const suite = shareBrowser();

test('says why a removed node stayed, restores its held key, and accepts a loss', async () => {
  const cluster = await suite.bed.cluster({ nodes: 2 });
  const [key] = await namesOn(cluster, 'n1', 1);
  await cluster.server('n2').admin.set(key, 'only copy');
  await (await cluster.connect()).set('lost in the restart', 1);
  const { id } = await cluster.migrate({ removeNodes: ['n2'] });
  const tab = await suite.open({ path: `/clusters/${cluster.name}/migrations/${id}` });
  await tab.sees('Leave n2 running');

  await cluster.server('n1').restart();
  await expect.poll(async () => (await cluster.api.getCluster({ name: cluster.name })).health).toBe('degraded');
  await tab.link('Overview').click();
  await tab.sees('Node n2 holds 1 key');
  await tab.button('Accept the loss…').click();
  await tab.field('Type n1 to confirm').fill('n1');
  await tab.button('Accept the loss').click();
  await tab.sees('Healthy');
  await tab.button('Restore keys…').click();
  await tab.button('Restore keys').click();
  await expect.poll(() => cluster.server('n1').admin.get(key)).toBe('only copy');
});

test('the API, the command line and the console all say that a clean-up failed', async () => {
  const { bed } = suite;
  const [source, target] = await Promise.all([relayedServer(bed, 'n1'), bed.server('n2')]);
  await bed.api.createCluster({ body: { name: 'untidy', nodes: [source.node] } });
  const cluster = new TestCluster(bed, 'untidy', [source, target]);
  await fill(await cluster.connect(), 100);
  source.relay.inspect = (chunk, direction) => {
    const at = direction === 'request' ? chunk.indexOf('\r\nUNLINK\r\n') : -1;
    if (at >= 0) chunk.write('X', at + 2);
  };
  const adding = slotwise(bed.coordinator, ['node', 'add', 'untidy', `n2=${target.url}`, '--yes']);
  // The abort only cuts the retries short, since every slot has moved by then.
  const { id } = await until('the clean-up to fail', async () =>
    (await bed.api.listMigrations({ name: 'untidy' })).items.find(({ reason }) => reason?.includes('UNLINK')),
  );
  await bed.api.abortMigration({ name: 'untidy', id });

  const warning = 'The moved keys were not deleted on n1';
  expect(await adding).toMatchObject({ code: 3, out: expect.stringContaining(warning) });
  expect(await cluster.waitFor({ id })).toMatchObject({
    state: 'completed',
    report: { notCleanedUp: [{ node: 'n1' }] },
  });
  await (await suite.open({ path: `/clusters/untidy/migrations/${id}` })).sees(warning);
});
