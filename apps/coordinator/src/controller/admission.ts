import type { ClusterDeletion } from '@slotwise/protocol';
import { type ClusterMap, SlotwiseError } from '@slotwise/protocol';
import { stillSealedAmong } from '../decide/seal/open-server.ts';
import { createUsers, deleteUsersOfCluster, deleteUsersOfOtherClusters } from '../decide/users.ts';
import { allServersOf } from '../model/address.ts';
import { databasesThatAre } from '../model/databases.ts';
import { assertFree, isAhead, isLinked, isUnchanged, type OwnerOfServer } from '../model/identity.ts';
import { clusterNodeOf } from '../model/layout.ts';
import type { Cluster, ClusterNode, PlacedNode } from '../model/records.ts';
import { resultWithin } from '../model/runtime.ts';
import { nextDataUserName } from '../model/user-names.ts';
import { type ServerAddress, type Servers, SIGN_OUT } from '../model/servers.ts';
import { onEachServer } from './each-server.ts';
import type { Ports } from './ports.ts';
import { unsealServers } from './seal-cluster.ts';
import { createWorker } from './worker-user.ts';

const RELEASE_TIMEOUT_MS = 5000;

/** A server that was inspected and found fit, with the run_id that it had then. */
export type Newcomer = PlacedNode & { runId: string };

/** Takes servers into clusters and lets them go, so that no two clusters ever take the same one. */
export class Admission {
  /** The run_ids of servers that are between being found free and being committed. */
  readonly #claimed = new Set<string>();

  constructor(
    private readonly servers: Servers,
    private readonly portsOf: (cluster: Cluster) => Ports,
    private readonly ownerOf: OwnerOfServer,
  ) {}

  /** Gives servers a cluster's users and has `commit` make them its nodes. If that fails, the users go again. */
  async admit(cluster: Cluster, newcomers: Newcomer[], commit: (nodes: ClusterNode[]) => Promise<unknown>) {
    const contested = newcomers.find(({ runId }) => this.#claimed.has(runId));
    if (contested) throw new SlotwiseError('node-foreign', `Node ${contested.id} is just joining another cluster.`);
    for (const { runId } of newcomers) this.#claimed.add(runId);
    const provisioned: Newcomer[] = [];
    try {
      await commit(await onEachServer(newcomers, (node) => this.#provision(cluster, node, provisioned)));
    } catch (error) {
      const unused = provisioned.filter(({ runId }) => !this.ownerOf(runId));
      const leave = async (node: Newcomer) => (await this.#deleteUsers(cluster, node)).session.apply([SIGN_OUT]);
      await onEachServer(unused, (node) => leave(node).catch(() => {}));
      throw error;
    } finally {
      for (const { runId } of newcomers) this.#claimed.delete(runId);
    }
  }

  async #provision(cluster: Cluster, node: Newcomer, provisioned: Newcomer[]): Promise<ClusterNode> {
    const session = await this.portsOf(cluster).servers.connect(node);
    const seen = await session.observe();
    if (!isUnchanged(node, seen)) {
      throw new SlotwiseError('node-unreachable', `Node ${node.id} restarted or changed role as it was joining.`);
    }
    assertFree(node.id, seen, cluster, this.ownerOf);
    const user = nextDataUserName(cluster, this.portsOf(cluster).runtime.randomHex(6));
    provisioned.push(node);
    await session.apply([...deleteUsersOfOtherClusters(seen.users, cluster.id), ...createUsers(cluster, user)]);
    const { runId, ...placed } = node;
    return clusterNodeOf(placed, { user, runId, promotionId: seen.promotionId });
  }

  /**
   * Marks the maps of servers that were started from snapshots as released. Any cluster may then take them, and the maps
   * stay for a second try. No term covers these servers, since no cluster has them.
   */
  async releaseCopies(copies: { server: ServerAddress; map: ClusterMap }[]): Promise<void> {
    await onEachServer(copies, async ({ server, map }) => {
      const { format, clusterId, version, name, ...rest } = map;
      const text = JSON.stringify({ format, clusterId, version, name, ...rest });
      const session = await this.servers.connect(server);
      await session.apply([
        { type: 'store-map', clusterId, version: version + 1, text, released: true, slots: '', frozen: '' },
      ]);
    });
  }

  async #deleteUsers(cluster: Cluster, server: ServerAddress) {
    const session = await this.portsOf(cluster).servers.connect(server);
    const seen = await session.observe();
    if (isAhead(seen.head, cluster)) {
      throw new Error(`Another coordinator runs the cluster of node ${server.id}.`);
    }
    await session.apply(deleteUsersOfCluster(seen.users, cluster.id));
    return { session, seen };
  }

  /** Takes a deleted cluster's users, reserved keys and script copies off its servers, and unseals them. */
  async release(cluster: Cluster): Promise<ClusterDeletion> {
    // The servers of an outdated cluster are left alone, since another coordinator may be running it.
    if (cluster.outdated) return { skipped: cluster.nodes.map(({ id }) => id) };
    const release = (server: ServerAddress) =>
      resultWithin(this.portsOf(cluster).runtime, RELEASE_TIMEOUT_MS, this.#release(cluster, server));
    const servers = [...allServersOf(cluster), ...cluster.tombstones];
    const released = await Promise.all(servers.map(release));
    // Unsealing comes last, since it may save the ACLs, which must no longer include our users.
    const { failed: notOpened, unsaved } = await unsealServers(this.portsOf(cluster), cluster);
    const failed = new Set([...servers.filter((_, index) => !released[index]), ...notOpened].map(({ url }) => url));
    const skipped = cluster.nodes.filter(({ primary }) => failed.has(primary.url)).map(({ id }) => id);
    const stillSealed = stillSealedAmong(cluster, notOpened);
    return {
      skipped,
      stillSealed: stillSealed.length > 0 ? stillSealed : undefined,
      saveAgain: unsaved.length > 0 ? unsaved : undefined,
    };
  }

  async #release(cluster: Cluster, server: ServerAddress): Promise<true> {
    const { session, seen } = await this.#deleteUsers(cluster, server);
    if (seen.head?.clusterId === cluster.id && !seen.replicaOf) {
      const ports = this.portsOf(cluster);
      const databases = seen.databases ? databasesThatAre(seen, 'stamped', 'flushed', 'new', 'unlisted') : [0];
      await session.apply([{ type: 'delete-reserved-keys', databases }]);
      const login = await createWorker(ports, cluster.id, server, { session, seen });
      await ports.tasks.removeOurLua(login).finally(() => login.release());
    }
    // A replica gets its login back, so that it can reconnect without a coordinator.
    const { link } = cluster.nodes.flatMap(({ replicas = [] }) => replicas).find(({ url }) => url === server.url) ?? {};
    if (link && isLinked(link, seen))
      await session.apply([{ type: 'set-replication-login', user: link.user, password: link.password }]);
    await session.apply([SIGN_OUT]);
    return true;
  }
}
