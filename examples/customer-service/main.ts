// Runs the service on three throwaway Redis servers, adds a fourth under load, and prints what the database saw.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@slotwise/client';
import { CoordinatorProcess, RedisProcess } from '@slotwise/cli/sandbox';
import { createApiClient, hasEnded } from '@slotwise/protocol';
import { customerService } from './service.ts';

const CUSTOMERS = 1000;
const CALLERS = 8;

const name = 'customers';
const { url, token } = await new CoordinatorProcess().start();
const api = createApiClient({ url, token });
const servers = await Promise.all([1, 2, 3, 4].map(() => new RedisProcess().start()));
const nodes = servers.map((server, index) => ({ id: `redis-${index + 1}`, url: server.url }));
await api.createCluster({ body: { name, purpose: 'cache', nodes: nodes.slice(0, 3) } });

const { app, load } = customerService(await connect({ coordinator: url, cluster: name, token }), CUSTOMERS);
const service = await app.listen({ host: '127.0.0.1', port: 0 });

/** Asks for every customer in turn, at least once and for as long as `work` lasts. */
async function observe(stage: string, work: Promise<unknown> = Promise.resolve()): Promise<void> {
  let [requests, failures, working] = [0, 0, true];
  const queriesBefore = load.queries;
  const callers = Array.from({ length: CALLERS }, async () => {
    while (working || requests < CUSTOMERS) {
      const id = requests++ % CUSTOMERS;
      const customer = (await (await fetch(`${service}/customers/${id}`)).json()) as { id?: number };
      if (customer.id !== id) failures++;
    }
  });
  await work.finally(() => (working = false));
  await Promise.all(callers);
  console.log(
    `${stage.padEnd(18)} ${requests} requests, ${failures} failed, ${load.queries - queriesBefore} database queries`,
  );
}

async function addFourthNode(): Promise<void> {
  const plan = await api.createPlan({ name, body: { addNodes: nodes.slice(3) } });
  let migration = await api.startMigration({ name, body: { planId: plan.id } });
  while (!hasEnded(migration)) migration = await sleep(50).then(() => api.getMigration({ name, id: migration.id }));
  console.log(`The migration ${migration.state}, and moved ${migration.report?.actual.keys} keys.`);
}

await observe('Cold cache');
await observe('Three nodes');
await observe('Adding the fourth', addFourthNode());
await observe('Four nodes');
// The servers end with this process.
process.exit(0);
