import { type CreateCluster, keyMappingInputSchema, strategyInputSchema } from '@slotwise/protocol';
import type { Command } from 'commander';
import { collect, define, withCli } from '../define.ts';
import { time } from '../format.ts';
import { inline, nodeOf, numberIn } from '../values.ts';
import { clusterLines, clusterListLines } from '../views/cluster.ts';

interface CreateOptions extends Pick<CreateCluster, 'purpose' | 'minLiveNodes'> {
  strategy?: string;
  keyMapping?: string;
  passwordFrom?: string;
}

const FLOOR_HELP = "spread a dead cache node's slots only while this many nodes are up";
const floorOf = numberIn('--min-live-nodes', 1);

export function addClusterCommands(program: Command): void {
  const group = program.command('cluster').description('Make, show, change and delete clusters');

  define(group, 'list', 'List clusters', 'cluster list').action(
    withCli(async ({ api, out }) => out.show(await collect((query) => api.listClusters({ query })), clusterListLines)),
  );

  define(group, 'show <cluster>', 'Show a cluster and its nodes', 'cluster show cache').action(
    withCli(async ({ api, out }, name: string) => out.show(await api.getCluster({ name }), clusterLines)),
  );

  define(
    group,
    'create <cluster> <nodes...>',
    'Make a cluster from nodes given as id=address',
    'cluster create cache n1=10.0.0.1:6379 n2=10.0.0.2:6379 --password-from env:SLOTWISE_NODE_PASSWORD',
    "cluster create users a=redis://:secret@10.0.0.1 --strategy range --key-mapping '{type: numeric, maxId: 2000000}'",
  )
    .option(
      '--strategy <strategy>',
      'slots (the default), another name such as ring, or settings such as {type: ring, virtualNodes: 500}',
    )
    .option('--key-mapping <mapping>', 'crc16 (the default), or settings such as {type: numeric, maxId: 2000000}')
    .option(
      '--purpose <purpose>',
      "store (the default) waits for a dead node; cache gives up that node's keys and goes on",
    )
    .option('--min-live-nodes <count>', FLOOR_HELP, floorOf)
    .option('--password-from <source>', "env:NAME or file:NAME on the coordinator, for every node's password")
    .action(
      withCli(async ({ api, out }, name: string, nodes: string[], { passwordFrom, ...options }: CreateOptions) => {
        const body = {
          ...options,
          name,
          nodes: nodes.map((node) => ({ ...nodeOf(node), passwordFrom })),
          strategy: await inline('--strategy', options.strategy, strategyInputSchema),
          keyMapping: await inline('--key-mapping', options.keyMapping, keyMappingInputSchema),
        };
        out.show(await api.createCluster({ body }), clusterLines);
      }),
    );

  define(group, 'update <cluster>', "Change a cluster's floor of live nodes", 'cluster update cache --min-live-nodes 3')
    .requiredOption('--min-live-nodes <count>', `${FLOOR_HELP}, or \`default\``)
    .action(
      withCli(async ({ api, out }, name: string, { minLiveNodes: text }: { minLiveNodes: string }) => {
        const minLiveNodes = /^default$/i.test(text) ? null : floorOf(text);
        out.show(await api.updateCluster({ name, body: { minLiveNodes } }), clusterLines);
      }),
    );

  define(group, 'rotate-password <cluster>', "Rotate the SDKs' Redis password", 'cluster rotate-password cache')
    .option('--grace <seconds>', 'how long the former password goes on working', numberIn('--grace', 1))
    .action(
      withCli(async ({ api, out }, name: string, { grace }: { grace?: number }) =>
        out.show(await api.rotatePassword({ name, body: { graceSeconds: grace } }), (rotation) => [
          `Password ${rotation.passwordVersion} is in use. The former works until ${time(rotation.formerWorksUntil)}.`,
        ]),
      ),
    );

  define(group, 'delete <cluster>', 'Forget a cluster; its data stays on the nodes', 'cluster delete cache')
    .option('-y, --yes', 'do not ask')
    .option('--skip-unreachable', 'go on although some nodes cannot be cleaned of our users')
    .action(
      withCli(async ({ api, out }, name: string, options: { yes?: boolean; skipUnreachable?: boolean }) => {
        await api.getCluster({ name });
        await out.confirm(
          `Delete cluster ${name}? Its clients stop working, and its data stays on the nodes.`,
          options,
        );
        const query = { unreachable: options.skipUnreachable ? ('skip' as const) : undefined };
        out.show(await api.deleteCluster({ name, query }), ({ skipped }) => [
          `Cluster ${name} is deleted.`,
          skipped.length > 0 && `Not cleaned: ${skipped.join(', ')}.`,
        ]);
      }),
    );
}
