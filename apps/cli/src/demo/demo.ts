import { setTimeout as sleep } from 'node:timers/promises';
import { type CreateCluster, SlotwiseError } from '@slotwise/protocol';
import progress from 'cli-progress';
import type { Customers, Counts } from './customers.ts';
import { SPARE, DemoEnvironment } from './environment.ts';
import { narrateFailovers } from './failover.ts';
import { startTraffic } from './traffic.ts';

export interface DemoOptions {
  keys: string;
  once?: boolean;
}

const CLUSTER = 'customers';
const REPLICATED_CLUSTER = 'payments';
const MAX_KEYS = 50_000_000;
const SIDE_CLUSTER_KEYS = 30_000;

const figure = (value: number) => value.toLocaleString('en');
const isClean = ({ errors, misses, lostWrites }: Counts) => errors + misses + lostWrites === 0;

/** Runs three nodes under checked traffic, with a fourth to add. It never returns: the servers end with the process. */
export async function demo({ keys: asked, once }: DemoOptions): Promise<never> {
  const keys = Number(asked.replace(/[\s_,](?=\d{3})/g, ''));
  if (!Number.isInteger(keys) || keys < 1 || keys > MAX_KEYS) {
    throw new SlotwiseError('invalid-request', `--keys takes a whole number from 1 to ${figure(MAX_KEYS)}.`);
  }
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => process.exit(once ? 130 : 0));

  console.log('Starting the coordinator and four Redis servers on loopback.');
  const environment = await DemoEnvironment.start();
  const customers = await environment.cluster({ name: CLUSTER, purpose: 'cache' }, 'customer-service', keys);
  const bar = new progress.SingleBar(
    {
      format: 'Loading customers {bar} {value}/{total}',
      stream: process.stdout,
      noTTYOutput: true,
      linewrap: true,
    },
    progress.Presets.shades_classic,
  );
  bar.start(keys, 0);
  await customers.load((loaded) => bar.update(loaded));
  bar.stop();

  const stopTraffic = startTraffic(customers, { callers: 16, restMs: once ? 1 : 4 });
  if (!once) return keepRunning(environment, customers);
  process.exit((await addFourthNode(environment, customers, stopTraffic)) ? 0 : 1);
}

/** Returns whether the migration completed with nothing lost. */
async function addFourthNode(
  environment: DemoEnvironment,
  customers: Customers,
  stopTraffic: () => Promise<void>,
): Promise<boolean> {
  const { tally } = customers;
  await sleep(1000);
  const plan = await environment.api.createPlan({ name: CLUSTER, body: { addSpares: [SPARE] } });
  console.log(`Adding ${SPARE} under traffic: ${figure(plan.slotsMoved)} slots move.`);
  tally.longestCallMs = 0;
  const migration = await environment.run(CLUSTER, plan);
  const pauseMs = tally.longestCallMs;
  await sleep(1000);
  await stopTraffic();
  await customers.audit();

  const { actual } = migration.report!;
  const share = ((100 * actual.keys) / customers.keys).toFixed(1);
  console.log(`
Migration ${migration.state} in ${actual.seconds.toFixed(1)} s. ${migration.reason ?? ''}
  keys moved     ${figure(actual.keys)} of ${figure(customers.keys)} (${share}%)
  calls          ${figure(tally.calls)}
  errors         ${figure(tally.errors)}
  misses         ${figure(tally.misses)}
  lost writes    ${figure(tally.lostWrites)}
  longest pause  ${pauseMs.toFixed(1)} ms`);
  return migration.state === 'completed' && isClean(tally);
}

/** Starts a small cluster under skewed traffic, and runs one migration so that it has a history. */
async function sideCluster(
  environment: DemoEnvironment,
  service: string,
  settings: Omit<CreateCluster, 'nodes'>,
): Promise<Customers> {
  const { name } = settings;
  const customers = await environment.cluster(settings, service, SIDE_CLUSTER_KEYS);
  await customers.load(() => {});
  startTraffic(customers, { callers: 4, restMs: 4, skewed: true });
  await environment.run(name, await environment.api.createPlan({ name, body: { weights: { 'redis-3': 1.25 } } }));
  return customers;
}

/** Adds a ring, a range and a replicated cluster, so that every screen has something to show, and runs on. */
async function keepRunning(environment: DemoEnvironment, customers: Customers): Promise<never> {
  console.log('Starting three smaller clusters: on a ring, by id ranges, and with replicas.');
  const others = await Promise.all([
    sideCluster(environment, 'quote-service', {
      name: 'quotes',
      purpose: 'cache',
      strategy: { type: 'ring', virtualNodes: 16 },
    }),
    sideCluster(environment, 'policy-service', {
      name: 'policies',
      strategy: { type: 'range' },
      keyMapping: { type: 'numeric', maxId: SIDE_CLUSTER_KEYS },
    }),
  ]);

  const replicated = await environment.replicatedCluster(REPLICATED_CLUSTER, 'payment-service', SIDE_CLUSTER_KEYS);
  await replicated.customers.load(() => {});
  startTraffic(replicated.customers, { callers: 4, restMs: 4 });
  others.push(replicated.customers);

  const proxy = await environment.proxy(CLUSTER);
  const { url, token } = environment.coordinator;
  console.log(`
Any Redis client reaches "${CLUSTER}" through the proxy:

  REDISCLI_AUTH=${proxy.token} redis-cli -p ${proxy.port} GET customer:0

Open the console, choose "${CLUSTER}" and add ${SPARE}. Ctrl-C stops everything.

  ${url}/#token=${token}
`);
  void narrateFailovers(environment.api, REPLICATED_CLUSTER, replicated.servers);
  for (;;) {
    await sleep(5000);
    const total = (field: keyof Counts) =>
      figure([customers, ...others].reduce((sum, { tally }) => sum + tally[field], 0));
    console.log(
      `${total('calls')} calls checked: ${total('errors')} errors, ${total('misses')} misses, ${total('lostWrites')} lost writes`,
    );
  }
}
