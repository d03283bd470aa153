import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { parse } from 'yaml';
import { fill } from '../harness/keyspace.ts';
import { providePromtool } from '../harness/promtool.ts';
import { clusterOf, replicatedServer } from '../replicas/setup.ts';
import { checks, finding, namesOn, startBed } from './setup.ts';

const pathOf = (file) => fileURLToPath(new URL(`../../${file}`, import.meta.url));
const read = (file) => readFileSync(pathOf(file), 'utf8');
const RULES = 'deploy/prometheus-alerts.yaml';
const { rules } = parse(read(RULES)).groups[0];
const queries = JSON.parse(read('deploy/grafana-dashboard.json')).panels.flatMap(({ targets }) =>
  targets.map(({ expr }) => expr),
);

/** For each alert: a series, a value that raises it, one that does not, and a finding that must be open too. */
const CAUSES = {
  SlotwiseCoordinatorDown: ['up{job="slotwise",instance="c1"}', 0, 1],
  SlotwiseNoLeader: ['slotwise_leader{job="slotwise",instance="c1"}', 0, 1],
  SlotwiseDatabaseDown: ['slotwise_database_up{instance="c1"}', 0, 1],
  SlotwiseNodeDown: ['slotwise_node_up{cluster="shop",node="n1"}', 0, 1],
  SlotwiseKeysLost: ['slotwise_findings{cluster="shop",code="keys-lost",severity="critical"}', 1, 0],
  SlotwiseHeldKeys: [
    'slotwise_node_held_keys{cluster="shop",node="n1"}',
    40,
    0,
    'slotwise_findings{cluster="shop",code="held-keys",severity="warning"}',
  ],
  SlotwiseOutsideClients: [
    'slotwise_node_outside_clients{cluster="shop",node="n2"}',
    2,
    0,
    'slotwise_findings{cluster="shop",code="bypassing-client",severity="warning"}',
  ],
  SlotwiseMigrationFailed: [
    'slotwise_migration_failed{cluster="shop"}',
    1,
    0,
    'slotwise_findings{cluster="shop",code="migration-unfinished",severity="warning"}',
  ],
  SlotwiseSlotsFrozen: ['slotwise_frozen_slots{cluster="shop"}', 512, 0],
  SlotwiseReplicaLag: ['slotwise_replica_lag_bytes{cluster="shop",node="n1",replica="r1"}', 99000000, 1000],
  SlotwiseCriticalFinding: ['slotwise_findings{cluster="shop",code="not-sealed",severity="critical"}', 1, 0],
  SlotwiseWarningFinding: ['slotwise_findings{cluster="shop",code="hot-key",severity="warning"}', 1, 0],
};

let bed;
beforeAll(async () => (bed = await startBed()));
afterAll(() => bed.stop());

const scrape = async () => {
  const headers = { authorization: `Bearer ${bed.coordinator.token}` };
  return (await fetch(`${bed.coordinator.url}/metrics`, { headers })).text();
};

function promtool(words, content) {
  const file = join(bed.coordinator.dir, 'promtool.json');
  writeFileSync(file, JSON.stringify(content));
  const { status, stdout, stderr } = spawnSync(providePromtool(), [...words.split(' '), file], { encoding: 'utf8' });
  expect(status, stdout + stderr).toBe(0);
}

test('each cause raises its own alert and no other, which ends with the cause or an acknowledgement', () => {
  expect(Object.keys(CAUSES)).toEqual(rules.map(({ alert }) => alert));
  const firing = (minute, alert) => ({
    expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
    eval_time: `${minute}m`,
    exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
  });
  const tests = Object.entries(CAUSES).map(([alert, [series, bad, good, open]]) => ({
    interval: '1m',
    input_series: [
      { series, values: `${good}x9 ${bad}x39 ${open ? bad : good}x10` },
      ...(open ? [{ series: open, values: '0x9 1x39 0x10' }] : []),
    ],
    promql_expr_test: [firing(9), firing(45, alert), firing(55)],
  }));
  promtool('test rules', { rule_files: [pathOf(RULES)], tests });
});

test('each alert points to its paragraph in the guide to watching', () => {
  for (const { alert, annotations } of rules) {
    expect(annotations.runbook).toBe(`docs/guides/watch.md#${alert.toLowerCase()}`);
    expect(read('docs/guides/watch.md')).toContain(`\n### ${alert}\n`);
  }
});

test("the dashboard's queries are valid", () => {
  const asRules = queries.map((query, n) => ({ record: `panel${n}`, expr: query.replace('$__rate_interval', '5m') }));
  promtool('check rules', { groups: [{ name: 'dashboard', rules: asRules }] });
});

test('the metrics tell of findings, held keys, outside clients and a failed migration, and have all that is queried', async () => {
  await clusterOf(bed, [await replicatedServer(bed, 'n1')]);
  const cluster = await bed.cluster({ name: 'shop', nodes: 2 });
  const [n1, n2] = cluster.servers;
  await checks(cluster, 'n2', 3);
  expect(await scrape()).toContain('slotwise_findings{cluster="shop",code="held-keys",severity="warning"} 0\n');
  await fill(await cluster.connect(), 3000);
  for (const key of await namesOn(cluster, 'n1', 3)) await n2.admin.set(key, 'the only copy');
  await bed.api.repairCluster({ name: 'shop', body: {} });
  const migration = await cluster.start({ moves: [{ slots: '8192-12000', to: 'n1' }] }, { maxBytesPerSecond: 100 });
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);

  const moving = await scrape();
  const names = new Set([...queries, ...rules.map(({ expr }) => expr)].join(' ').match(/slotwise_\w+/g));
  expect([...names].filter((name) => !new RegExp(`^${name}[{ ]`, 'm').test(moving))).toEqual([]);

  await n1.admin.config('SET', 'maxmemory', 1);
  await bed.api.throttleMigration({ name: 'shop', id: migration.id, body: { maxBytesPerSecond: null } });
  await cluster.waitFor(migration);
  const outsider = new Redis(n2.url, { protocol: 2, enableReadyCheck: false });
  bed.onStop(() => outsider.disconnect());
  await outsider.get('a').catch(String);
  await n2.admin.ping();
  expect((await scrape()).split('\n')).toEqual(
    expect.arrayContaining([
      'slotwise_migration_failed{cluster="shop"} 1',
      'slotwise_node_held_keys{cluster="shop",node="n2"} 3',
      'slotwise_node_outside_clients{cluster="shop",node="n2"} 1',
      'slotwise_findings{cluster="shop",code="migration-unfinished",severity="warning"} 1',
    ]),
  );
  await bed.api.acknowledgeFinding({ name: 'shop', id: (await finding(cluster, 'migration-unfinished')).id });
  expect(await scrape()).toContain('{cluster="shop",code="migration-unfinished",severity="warning"} 0\n');
});
