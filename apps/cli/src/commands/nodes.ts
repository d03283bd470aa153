import type { DropNode, NodeInput, SentinelInput, UpdateNode } from '@slotwise/protocol';
import type { Command } from 'commander';
import {
  type AcceptOptions,
  changesOnlyReplicas,
  checkLines,
  checkUpdates,
  reviewChecks,
  withAcceptOption,
} from '../checks.ts';
import { define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { migrate, type RunOptions, withRunOptions } from '../run-migration.ts';
import { repeatable, nodeOf, pairOf, weightOf } from '../option-values.ts';
import { clusterLines } from '../views/cluster.ts';
import { replicaListOf, withReplicaOption, withReplicas } from './replica-options.ts';

type NodeOptions = Omit<NodeInput, 'id' | 'url' | 'sentinel' | 'replicas'> & { sentinel?: string; replica?: string[] };
type CheckedOptions = AcceptOptions & { yes?: boolean };
type UpdateOptions = NodeOptions & CheckedOptions & { address?: string; acceptDataOf?: string };

function sentinelOf(text: string): SentinelInput {
  const { left: name, right } = pairOf('--sentinel', 'mymaster=10.0.0.1:26379,10.0.0.2:26379')(text);
  return { name, urls: right.split(',').filter((url) => url.trim()) };
}

const withAccessOptions = (command: Command) =>
  command
    .option('--advertise <address>', 'the address that clients use, where that differs')
    .option('--password-from <source>', 'env:NAME or file:NAME on the coordinator')
    .option('--sentinel <name=addresses>', 'follow these Sentinels, such as mymaster=10.0.0.1:26379,10.0.0.2:26379');

const withCheckOptions = (command: Command) =>
  withAcceptOption(command).option('-y, --yes', 'do not ask after a warning');

const withNodeOptions = (command: Command) =>
  withAccessOptions(command)
    .option('--weight <weight>', 'its share, against 1 for a usual node', weightOf)
    .option('--zone <zone>', 'where it runs');

function describedNode(text: string, { weight, zone, advertise, passwordFrom, sentinel }: NodeOptions): NodeInput {
  return {
    ...nodeOf(text),
    weight,
    zone,
    advertise,
    passwordFrom,
    sentinel: sentinel ? sentinelOf(sentinel) : undefined,
  };
}

function updateOf({ address, acceptDataOf, advertise, passwordFrom, sentinel, replica }: UpdateOptions): UpdateNode {
  if ((address ?? advertise ?? passwordFrom ?? sentinel ?? acceptDataOf ?? replica) === undefined) {
    throw badInput('Give --address, --advertise, --password-from, --replica, --sentinel or --accept-data-of.');
  }
  const orNone = <T>(text: string | undefined, read: (text: string) => T) =>
    text === undefined ? undefined : /^\s*(none)?\s*$/i.test(text) ? null : read(text);
  return {
    url: address,
    acceptDataOf,
    advertise: orNone(advertise, String),
    passwordFrom: orNone(passwordFrom, String),
    sentinel: orNone(sentinel, sentinelOf),
  };
}

export function addNodeCommands(program: Command): void {
  const nodes = program.command('node').description('Add, remove and change nodes');

  withRunOptions(
    withReplicaOption(
      withNodeOptions(
        define(
          nodes,
          'add <cluster> <nodes...>',
          'Add nodes, given as id=address, and move their share of the keys to them',
          'node add cache n4=redis://:secret@10.0.0.4:6379',
        ),
      ),
    ),
  ).action(
    withCli((cli, name: string, given: string[], options: NodeOptions & RunOptions) => {
      if (given.length > 1 && (options.advertise ?? options.sentinel)) {
        throw badInput('--advertise and --sentinel describe one node. Add several with slotwise apply.');
      }
      const described = given.map((node) => describedNode(node, options));
      return migrate(cli, name, { addNodes: withReplicas(described, options.replica) }, options);
    }),
  );

  withRunOptions(
    define(
      nodes,
      'remove <cluster> <ids...>',
      'Move their keys to the others, and remove nodes',
      'node remove cache n4',
    ),
  ).action(
    withCli((cli, name: string, ids: string[], options: RunOptions) =>
      migrate(cli, name, { removeNodes: ids }, options),
    ),
  );

  withCheckOptions(
    withAccessOptions(
      define(
        nodes,
        'update <cluster> <id>',
        "Change a node's address, credentials, replicas or Sentinels; `none` removes a setting",
        'node update cache n1 --address redis://:new-secret@10.0.0.1:6379',
        'node update cache n1 --advertise none',
        'node update cache n1 --replica redis://:secret@10.0.0.2:6379',
      ),
    ),
  )
    .option('--address <url>', 'its new address, with its credentials')
    .option(
      '--replica <address>',
      'repeat it for each replica that the node is to have, present ones too',
      repeatable(String),
    )
    .option(
      '--accept-data-of <id>',
      "the node's id again, to go on with another server's keys, or after a loss of keys",
    )
    .action(
      withCli(async (cli, name: string, id: string, options: UpdateOptions) => {
        const { api, out } = cli;
        const body = updateOf(options);
        if (options.replica) {
          const node = (await api.getCluster({ name })).nodes.find((node) => node.id === id);
          body.replicas = replicaListOf(options.replica, node, body.passwordFrom ?? undefined);
        }
        const { accept } = options;
        await reviewChecks(cli, await checkUpdates(cli, name, [{ id, body }], accept), options);
        const cluster = await api.updateNode({ name, id, body: { ...body, accept } });
        out.show(cluster, clusterLines);
        if (!changesOnlyReplicas(body)) out.note(...checkLines(cluster.checks));
      }),
    );

  withCheckOptions(
    define(
      nodes,
      'switchover <cluster> <id>',
      'Promote a replica with no failed call; the primary becomes a replica',
      'node switchover cache n1',
      'node switchover cache n1 --to 10.0.0.2:6379',
    ),
  )
    .option('--to <address>', 'the replica to promote; by default the first that is in sync')
    .action(
      withCli(async (cli, name: string, id: string, { yes, ...body }: CheckedOptions & { to?: string }) => {
        const { checks } = await cli.api.checkSwitchover({ name, id, body });
        await reviewChecks(cli, checks, { yes });
        cli.out.show(await cli.api.switchover({ name, id, body }), clusterLines);
      }),
    );

  define(
    nodes,
    'promote <cluster> <id>',
    'Serve a node from a server that answers, and give up the writes that only the others have',
    'node promote shop n1 --accept-loss-of n1',
  )
    .option('--to <address>', 'the server to promote; by default the one that is furthest ahead')
    .option('--accept-loss-of <id>', "the node's id again")
    .action(
      withCli(
        async (
          { api, out },
          name: string,
          id: string,
          { to, acceptLossOf }: { to?: string; acceptLossOf?: string },
        ) => {
          if (acceptLossOf?.trim() !== id) {
            throw badInput(
              `The writes that only other servers of node ${id} have are given up for good. To go on, add: --accept-loss-of ${id}`,
            );
          }
          out.show(await api.promote({ name, id, body: { to, acceptLoss: true } }), clusterLines);
        },
      ),
    );

  define(nodes, 'drop <cluster> <id>', "Give up a dead node's keys", 'node drop cache n2 --accept-loss-of n2')
    .option('--accept-loss-of <id>', "the node's id again")
    .option('--strays <action>', 'delete or restore-missing, where a former owner holds keys of its slots')
    .action(
      withCli(async ({ api, out }, name: string, id: string, body: DropNode) => {
        const cluster = await api.dropNode({ name, id, body });
        out.show(cluster, clusterLines);
        out.note(...checkLines(cluster.checks));
      }),
    );

  const spares = program.command('spare').description('Set servers aside, to be added later by id');

  withAcceptOption(
    withReplicaOption(
      withNodeOptions(
        define(spares, 'add <cluster> <node>', 'Set an empty server aside', 'spare add cache n4=10.0.0.4:6379'),
      ),
    ),
  ).action(
    withCli(async ({ api, out }, name: string, node: string, options: NodeOptions & AcceptOptions) => {
      const [spare] = withReplicas([describedNode(node, options)], options.replica);
      const cluster = await api.addSpare({ name, body: { ...spare!, accept: options.accept } });
      out.show(cluster, clusterLines);
      out.note(...checkLines(cluster.checks));
    }),
  );

  define(spares, 'remove <cluster> <id>', 'Forget a spare', 'spare remove cache n4').action(
    withCli(async ({ api, out }, name: string, id: string) => {
      await api.removeSpare({ name, id });
      out.show({ removed: id }, () => [`Spare ${id} is forgotten.`]);
    }),
  );
}
