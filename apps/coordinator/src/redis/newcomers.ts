import { databasesOf } from '@slotwise/placement';
import { counted, type NodeInput, type ReplicaInput, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import { addressOf, parseAddress, publicAddress, replicaAddress, shownAddress } from '../model/address.ts';
import { describeKeys } from '../model/databases.ts';
import { assertFree, duplicateError, isCopyOf, type OwnerOfServer } from '../model/identity.ts';
import type { Cluster } from '../model/records.ts';
import { confirmPrimary } from '../model/sentinels.ts';
import { type Servers, SERVERS_AT_ONCE } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import type { Connection } from './connection.ts';
import { problemOnNodes } from './databases.ts';
import { inspect, type Inspection } from './inspect.ts';
import { sentinelsOf } from './sentinel.ts';
import { unknownCommands } from './renamed-commands.ts';

/** Refuses ids that clash and addresses that cannot be read, before any server is asked. */
export function assertWellFormed(nodes: readonly NodeInput[], present: readonly { id: string }[] = []): void {
  const ids = new Set(present.map(({ id }) => id));
  for (const node of nodes) {
    if (ids.has(node.id)) throw new SlotwiseError('invalid-request', `The node id ${node.id} is already in use.`);
    ids.add(node.id);
    addressOf(node);
    if (node.sentinel) sentinelsOf(node.sentinel).forEach(addressOf);
    const servers = [node, ...(node.replicas ?? []).map((replica) => ({ ...replica, id: node.id }))];
    const twice = servers.map(shownAddress).find((address, index, all) => all.indexOf(address) < index);
    if (twice) throw new SlotwiseError('invalid-request', `Node ${node.id} names ${twice} twice.`);
    if (node.sentinel && servers.length > 1) {
      throw new SlotwiseError(
        'invalid-request',
        `Node ${node.id} cannot have both replicas and sentinel: only one of the two may decide on a failover.`,
      );
    }
    if (node.sentinel && node.advertise) {
      throw new SlotwiseError(
        'invalid-request',
        `Node ${node.id} cannot have both advertise and sentinel: clients use the address that the Sentinels announce.`,
      );
    }
    if (servers.some(({ advertise }) => advertise && parseAddress(advertise, `node ${node.id} (advertise)`).password)) {
      throw new SlotwiseError('invalid-request', `The advertised address of node ${node.id} may not hold a password.`);
    }
  }
}

/** Each server of a node with replicas needs these under their own names, since any of them may change its role. */
const REPLICATION_COMMANDS = ['config', 'replicaof', 'psync', 'replconf', 'ping', 'auth', 'wait'];

async function assertCanReplicate(admin: Connection): Promise<void> {
  const missing = (await unknownCommands(admin, REPLICATION_COMMANDS)).join(', ').toUpperCase();
  if (!missing) return;
  throw new SlotwiseError(
    'node-unsupported',
    `Managed replicas need ${missing} on the primary and on each replica. Take its rename-command out of the configuration of ${publicAddress(admin.address)} (node ${admin.node}).`,
  );
}

/** Looks at servers that are to join a cluster, or to make a new one, without changing them. */
export class Newcomers {
  constructor(
    private readonly admins: Admins,
    private readonly servers: Servers,
    private readonly ownerOf: OwnerOfServer,
  ) {}

  /** Throws unless each is fit, free and distinct, and has the `listed` databases. */
  async inspect(
    nodes: readonly NodeInput[],
    cluster?: Cluster,
    listed = databasesOf(cluster?.keyMapping ?? {}),
  ): Promise<Inspection[]> {
    const ids = new Map<string, string>();
    const inspectOne = async (node: NodeInput) => inspect(await this.admins.get(node), () => cluster, { listed });
    const inspections = await pMap(nodes, inspectOne, { concurrency: SERVERS_AT_ONCE });
    for (const [index, inspection] of inspections.entries()) {
      const { id } = nodes[index]!;
      if (ids.has(inspection.runId)) throw duplicateError(ids.get(inspection.runId)!, id);
      assertFree(id, inspection, cluster, this.ownerOf);
      ids.set(inspection.runId, id);
    }
    await Promise.all(nodes.map((node, index) => confirmPrimary(this.servers, node, inspections[index]!.runId)));
    const problem = await problemOnNodes(this.admins, nodes, listed);
    if (problem) throw problem;
    const inspectItsReplicas = (node: NodeInput) => this.inspectReplicas(node, node.replicas ?? [], cluster, ids);
    await pMap(nodes, inspectItsReplicas, { concurrency: SERVERS_AT_ONCE });
    return inspections;
  }

  /** Throws unless each can be configured, and is empty or a copy of this node. `taken` gives the nodes of servers met so far. */
  async inspectReplicas(
    node: NodeInput,
    replicas: readonly ReplicaInput[],
    cluster?: Cluster,
    taken = new Map<string, string>(),
  ): Promise<void> {
    if (replicas.length === 0) return;
    const primary = await this.admins.get(node);
    await assertCanReplicate(primary);
    const { run_id: primaryRunId, master_replid: history } = await primary.info('server', 'replication');
    taken.set(primaryRunId!, node.id);
    for (const replica of replicas) {
      const server = replicaAddress(node, replica);
      const name = `${node.id} (replica ${shownAddress(server)})`;
      const admin = await this.admins.get(server);
      const { runId, head, info, databases } = await inspect(admin, () => cluster, { mayBeReplica: true });
      const owner = this.ownerOf(runId);
      if (taken.has(runId)) throw duplicateError(taken.get(runId)!, name);
      if (owner?.node !== node.id || owner.cluster !== cluster?.name)
        assertFree(name, { runId, head }, cluster, this.ownerOf);
      taken.set(runId, name);
      await assertCanReplicate(admin);
      const isCopy = info.master_replid === history || isCopyOf(head, cluster, node.id);
      if (isCopy || (databases.length === 0 && info.role === 'master')) continue;
      const state =
        info.role === 'master'
          ? `holds keys of its own (${describeKeys(databases)})`
          : `replicates ${info.master_host}:${info.master_port}`;
      throw new SlotwiseError(
        'node-not-empty',
        `${shownAddress(server)} ${state}, and was left untouched. A replica of node ${node.id} must be empty, or be in sync with its primary already.`,
      );
    }
  }

  /** As `inspect`, and each must be empty too: keys on an added server would be overwritten, purged or stranded. */
  async inspectAdditions(nodes: readonly NodeInput[], cluster: Cluster): Promise<Inspection[]> {
    const inspections = await this.inspect(nodes, cluster);
    const listed = databasesOf(cluster.keyMapping);
    for (const [index, { keys, databases }] of inspections.entries()) {
      if (keys === 0) continue;
      const where =
        listed.length > 1 ? ` (${describeKeys(databases.filter(({ database }) => listed.includes(database)))})` : '';
      throw new SlotwiseError(
        'node-not-empty',
        `Node ${nodes[index]!.id} already holds ${counted(keys, 'key')}${where}, and was left untouched. Add an empty server, or make this one a cluster of its own.`,
      );
    }
    return inspections;
  }
}
