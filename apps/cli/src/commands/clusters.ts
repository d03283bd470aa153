import { parseDatabase, type Spread } from '@slotwise/placement';
import {
  type ClusterView,
  type CreateCluster,
  describeSealed,
  keyMappingInputSchema,
  strategyInputSchema,
} from '@slotwise/protocol';
import type { Command } from 'commander';
import { checkLines, reviewChecks, withAcceptOption } from '../checks.ts';
import { type Cli, readAllPages, define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { time } from '../format.ts';
import { repeatable, parseInlineYaml, listOf, nodeOf, numberIn } from '../option-values.ts';
import { clusterLines, clusterListLines } from '../views/cluster.ts';
import { withReplicaOption, withReplicas } from './replica-options.ts';
import { offerTrial } from './trial.ts';

interface CreateOptions extends Pick<
  CreateCluster,
  'purpose' | 'minLiveNodes' | 'trustedUsers' | 'trial' | 'acknowledge' | 'accept'
> {
  replica?: string[];
  strategy?: string;
  keyMapping?: string;
  database?: string[];
  passwordFrom?: string;
}

interface UpdateOptions extends Pick<CreateCluster, 'acknowledge' | 'accept'> {
  minLiveNodes?: string;
  trustedUsers?: string[];
  yes?: boolean;
}

const MIN_LIVE_NODES_HELP = "spread a dead cache node's slots only while this many nodes are up";
const TRUSTED_HELP = 'Redis ACL users that keep their rights when the servers are sealed';
const ACKNOWLEDGE_HELP = "replicated (a store's default): a write waits for a managed replica; primary: it does not";
const minLiveNodesOf = numberIn('--min-live-nodes', 1);

async function showCluster({ api, out }: Cli, cluster: ClusterView): Promise<void> {
  const databases = cluster.keyMapping.spread && (await api.listDatabases({ name: cluster.name }));
  out.show({ ...cluster, databases: databases?.items }, () => clusterLines(cluster, databases));
}

/** Adds the values of `--database` to a key mapping. Each is a number, with or without `=pattern`. */
function withDatabases(keyMapping: CreateCluster['keyMapping'], texts: string[] | undefined) {
  if (!texts) return keyMapping;
  if (keyMapping?.spread) throw badInput('Give the databases either with --database or in --key-mapping.');
  const spread: Spread = {};
  for (const text of texts) {
    const [db, ...rest] = text.split('=');
    (spread[parseDatabase(db!)] ??= []).push(...(rest.length > 0 ? [rest.join('=')] : []));
  }
  return { type: 'crc16' as const, ...keyMapping, spread };
}

export function addClusterCommands(program: Command): void {
  const group = program.command('cluster').description('Make, show, change and delete clusters');

  define(group, 'list', 'List clusters', 'cluster list').action(
    withCli(async ({ api, out }) =>
      out.show(await readAllPages((query) => api.listClusters({ query })), clusterListLines),
    ),
  );

  define(group, 'show <cluster>', 'Show a cluster, its nodes and its databases', 'cluster show cache').action(
    withCli(async (cli, name: string) => showCluster(cli, await cli.api.getCluster({ name }))),
  );

  withAcceptOption(
    withReplicaOption(
      define(
        group,
        'create <cluster> <nodes...>',
        'Make a cluster from nodes given as id=address',
        'cluster create cache n1=10.0.0.1:6379 n2=10.0.0.2:6379 --password-from env:SLOTWISE_NODE_PASSWORD',
        "cluster create users a=redis://:secret@10.0.0.1 --strategy range --key-mapping '{type: numeric, maxId: 2000000}'",
        "cluster create app a=10.0.0.1:6379 --database '0=cache:*' --database 1 --database '2=*'",
      ),
    ),
  )
    .option(
      '--strategy <strategy>',
      'slots (the default), another name such as ring, or settings such as {type: ring, virtualNodes: 500}',
    )
    .option('--key-mapping <mapping>', 'crc16 (the default), or settings such as {type: numeric, maxId: 2000000}')
    .option(
      '--database <number[=pattern]>',
      'list a database, whole or with a pattern of keys to spread; may be repeated',
      repeatable(String),
    )
    .option(
      '--purpose <purpose>',
      "store (the default) waits for a dead node; cache gives up that node's keys and goes on",
    )
    .option('--acknowledge <when>', ACKNOWLEDGE_HELP)
    .option('--trial', 'on one node, let commands over several slots run, to find the key mapping that they need')
    .option('--no-trial', 'do not offer a trial')
    .option('--min-live-nodes <count>', MIN_LIVE_NODES_HELP, minLiveNodesOf)
    .option('--trusted-users <names>', TRUSTED_HELP, repeatable(listOf))
    .option('--password-from <source>', "env:NAME or file:NAME on the coordinator, for every node's password")
    .action(
      withCli(
        async (cli, name: string, nodes: string[], { passwordFrom, replica, database, ...options }: CreateOptions) => {
          const body = {
            ...options,
            name,
            nodes: withReplicas(
              nodes.map((node) => ({ ...nodeOf(node), passwordFrom })),
              replica,
            ),
            strategy: await parseInlineYaml('--strategy', options.strategy, strategyInputSchema),
            keyMapping: withDatabases(
              await parseInlineYaml('--key-mapping', options.keyMapping, keyMappingInputSchema),
              database,
            ),
          };
          const cluster = await cli.api.createCluster({ body });
          await showCluster(cli, cluster);
          cli.out.note(...checkLines(cluster.checks));
          if (options.trial === undefined) await offerTrial(cli, cluster);
        },
      ),
    );

  withAcceptOption(
    define(
      group,
      'update <cluster>',
      "Change a cluster's settings",
      'cluster update cache --min-live-nodes 3',
      'cluster update cache --trusted-users backup,reports',
    ),
  )
    .option('--acknowledge <when>', ACKNOWLEDGE_HELP)
    .option('--min-live-nodes <count>', `${MIN_LIVE_NODES_HELP}, or \`default\``)
    .option('--trusted-users <names>', `all the ${TRUSTED_HELP}, or \`none\``, repeatable(listOf))
    .option('-y, --yes', 'do not ask')
    .action(
      withCli(async (cli, name: string, { minLiveNodes, trustedUsers, acknowledge, accept, yes }: UpdateOptions) => {
        const body = {
          acknowledge,
          minLiveNodes:
            minLiveNodes === undefined
              ? undefined
              : /^default$/i.test(minLiveNodes)
                ? null
                : minLiveNodesOf(minLiveNodes),
          trustedUsers: trustedUsers?.join().toLowerCase() === 'none' ? [] : trustedUsers,
        };
        if (Object.values(body).every((value) => value === undefined))
          throw badInput('Give a setting to change, such as --min-live-nodes or --trusted-users.');
        const change = { name, body: { ...body, accept } };
        if (trustedUsers) await reviewChecks(cli, (await cli.api.checkUpdate(change)).checks, { yes });
        cli.out.show(await cli.api.updateCluster(change), clusterLines);
      }),
    );

  define(
    group,
    'restore <cluster> <addresses...>',
    "Make a new cluster of servers that were started from copies of another's RDB files",
    'cluster restore drill 10.0.1.1:6379 10.0.1.2:6379 10.0.1.3:6379',
  )
    .option('--password-from <source>', "env:NAME or file:NAME on the coordinator, for every server's password")
    .action(
      withCli(async ({ api, out }, name: string, addresses: string[], { passwordFrom }: { passwordFrom?: string }) => {
        const nodes = addresses.map((address) => ({ url: nodeOf(address).url, passwordFrom }));
        out.show(await api.restoreCopies({ body: { name, nodes } }), clusterLines);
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
    .option('--skip-unreachable', "go on although some servers keep Slotwise's ACL users and the seal")
    .action(
      withCli(async ({ api, out }, name: string, options: { yes?: boolean; skipUnreachable?: boolean }) => {
        await api.getCluster({ name });
        await out.confirm(
          `Delete cluster ${name}? Its clients stop working, and its data stays on the nodes.`,
          options,
        );
        const query = { unreachable: options.skipUnreachable ? ('skip' as const) : undefined };
        out.show(await api.deleteCluster({ name, query }), ({ skipped, stillSealed = [], saveAgain }) => [
          `Cluster ${name} is deleted.`,
          skipped.length > 0 && `Not cleaned: ${skipped.join(', ')}.`,
          ...stillSealed.flatMap((server) => describeSealed(server)),
          saveAgain &&
            `The saved users of these servers may still be sealed, or lack PSYNC: ${saveAgain.join(', ')}. Save them again, with ACL SAVE or CONFIG REWRITE.`,
        ]);
      }),
    );
}
