import { parseSlots } from '@slotwise/placement';
import { type ClusterView, type Migration, type Plan, SlotwiseError } from '@slotwise/protocol';
import { assertNoneFailed, changesOnlyReplicas, checkLines, checkUpdates } from '../checks.ts';
import { offerTrial } from '../commands/trial.ts';
import type { Cli } from '../define-command.ts';
import { EXIT } from '../exit.ts';
import { readText } from '../files.ts';
import { counted } from '../format.ts';
import { planFor, runPlan, type RunOptions } from '../run-migration.ts';
import { strategyText } from '../views/cluster.ts';
import { migrationLines } from '../views/migration.ts';
import { planLines } from '../views/plan.ts';
import { type ClusterFile, readClusterFile } from './cluster-file.ts';
import { differenceOf, inputOf, nameNodes } from './difference.ts';
import { additionLines } from './replicas.ts';

export interface ApplyOptions extends RunOptions {
  dryRun?: boolean;
}

interface Outcome {
  changes: string[];
  plan?: Plan;
  migration?: Migration;
}

/** Makes a cluster as its file says: shows the difference, asks, and migrates. */
export async function apply(cli: Cli, path: string, options: ApplyOptions): Promise<void> {
  const file = readClusterFile(await readText(path), path);
  const cluster = await cli.api.getCluster({ name: file.name }).catch((error: SlotwiseError) => {
    if (error.code !== 'cluster-not-found') throw error;
  });
  const outcome = await (cluster ? change(cli, file, cluster, options) : create(cli, file, options));
  if (options.dryRun && outcome.changes.length > 0) process.exitCode = EXIT.needsAttention;
  cli.out.show({ cluster: file.name, ...outcome }, ({ changes, migration }) => {
    if (changes.length === 0) return [`Cluster ${file.name} is as the file says. Nothing to change.`];
    if (options.dryRun) return ['Nothing was changed, since this is a dry run.'];
    return migration ? migrationLines(migration) : [`Cluster ${file.name} is now as the file says.`];
  });
}

async function create(cli: Cli, file: ClusterFile, options: ApplyOptions): Promise<Outcome> {
  const { input, ...settings } = file;
  const { name, purpose = 'store', strategy = { type: 'slots' }, keyMapping = { type: 'crc16' } } = settings;
  const nodes = nameNodes(file);
  const changes = [
    `+ cluster ${name}: ${purpose}, strategy ${strategyText(strategy)}, keys by ${strategyText(keyMapping)}`,
    ...(file.trustedUsers ?? []).map((user) => `+ trusted user ${user}`),
    ...nodes.map(({ id, address, weight = 1, slots = '' }) => {
      const pinned = parseSlots(slots).length;
      return `+ node ${id} at ${address}, weight ${weight}${pinned > 0 ? `, with ${counted(pinned, 'pinned slot')}` : ''}`;
    }),
    ...nodes.flatMap(({ id, replicas }) => additionLines(id, replicas)),
  ];
  cli.out.showPreview(changes);
  if (options.dryRun) return { changes };
  await cli.out.confirm(`Make cluster ${name}?`, options);
  const cluster = await cli.api.createCluster({
    body: { ...settings, nodes: nodes.map(({ address, ...node }) => node), accept: options.accept },
  });
  cli.out.showPreview([...cluster.notes, ...checkLines(cluster.checks)]);
  if (file.trial === undefined) await offerTrial(cli, cluster, options);
  return { changes };
}

async function change(cli: Cli, file: ClusterFile, cluster: ClusterView, options: ApplyOptions): Promise<Outcome> {
  const { api, out } = cli;
  const { name } = file;
  if (cluster.activeMigration) {
    throw new SlotwiseError(
      'migration-in-progress',
      `Cluster ${name} is being migrated, so it cannot be compared with the file yet. Follow it with: slotwise migration watch ${name}`,
    );
  }
  const withCredentials = nameNodes(file, cluster).filter(({ url, sentinel, replicas = [] }) =>
    [url, ...replicas.map((replica) => replica.url), ...(sentinel?.urls ?? [])].some((text) => text.includes('@')),
  );
  const { differing } =
    withCredentials.length === 0
      ? { differing: [] }
      : await api.compareCredentials({ name, body: { nodes: withCredentials.map(inputOf) } });
  const { changes, settings, updates, plans } = differenceOf(file, cluster, await api.getMap({ name }), differing);
  out.showPreview(changes);

  // These come first, since the plan may need the new addresses to reach its nodes.
  if (updates.length > 0 || settings) {
    const { accept } = options;
    const checks = await checkUpdates(cli, name, updates, accept);
    if (settings?.trustedUsers) checks.push(...(await api.checkUpdate({ name, body: { ...settings, accept } })).checks);
    out.showPreview(checkLines(checks));
    if (options.dryRun) return { changes };
    assertNoneFailed(checks);
    await out.confirm(
      plans.length > 0 ? 'Change these settings, and then plan the rest?' : 'Change these settings?',
      options,
    );
    for (const update of updates) {
      const updated = await api.updateNode({ name, id: update.id, body: { ...update.body, accept } });
      if (!changesOnlyReplicas(update.body)) out.showPreview(checkLines(updated.checks));
    }
    if (settings) await api.updateCluster({ name, body: { ...settings, accept } });
  }
  const outcome: Outcome = { changes };
  for (const request of plans) {
    if (outcome.migration && outcome.migration.state !== 'completed') {
      out.note('The nodes are not changed yet. Apply the file again once the key mapping has changed.');
      break;
    }
    if (outcome.migration) out.showPreview(migrationLines(outcome.migration));
    outcome.plan = await planFor(cli, name, request, options);
    out.showPreview(['', ...planLines(outcome.plan), '']);
    if (!options.dryRun) outcome.migration = await runPlan(cli, outcome.plan, options);
  }
  return outcome;
}
