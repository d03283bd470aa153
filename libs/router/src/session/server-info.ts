import { MAX_FRAME_BYTES } from '@slotwise/resp';
import { clock } from '../clock.ts';
import { ignore } from '../errors.ts';
import type { Router } from '../routing/router.ts';
import { waitAtMost } from '../wait.ts';

const FRESH_MS = 1000;
/** A node that hangs must not keep clients from starting, so its last answer is used after this long. */
const SLOW_NODE_MS = 500;
/** The oldest server that can be a node. */
const OLDEST_VERSION = '7.0.0';

type Fields = Record<string, string | number>;

const parseInfo = (text: string): Fields =>
  Object.fromEntries(Array.from(text.matchAll(/^(\w+):(.*)$/gm), ([, name, value]) => [name!, value!]));

/** Describes the cluster as one standalone server, from what its nodes say of themselves. */
export class ServerInfo {
  readonly #byNode = new Map<string, Fields>();
  #refresh: Promise<unknown> | undefined;
  #refreshedAt = 0;

  constructor(
    private readonly router: Router,
    private readonly countClients: () => number,
  ) {}

  async #nodes(): Promise<Fields[]> {
    const { router } = this;
    if (!this.#refresh || clock() - this.#refreshedAt > FRESH_MS) {
      const read = async (id: string) => {
        const [text] = await router.askNode<string>(id, ['info', 'server', 'memory', 'persistence', 'stats']);
        this.#byNode.set(id, parseInfo(text));
      };
      const answers = Promise.all(router.reachable.map((id) => read(id).catch(ignore)));
      this.#refresh = waitAtMost(SLOW_NODE_MS, answers);
      this.#refreshedAt = clock();
    }
    await this.#refresh;
    for (const id of this.#byNode.keys()) if (!router.topology.node(id)) this.#byNode.delete(id);
    return [...this.#byNode.values()];
  }

  /** Returns the lowest version among the nodes, since clients choose their commands by it. */
  async version(): Promise<string> {
    const versions = (await this.#nodes()).map((node) => String(node.redis_version));
    return versions.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))[0] ?? OLDEST_VERSION;
  }

  /** The sections of INFO. */
  async sections() {
    const nodes = await this.#nodes();
    const { map } = this.router.topology;
    const sums = (...names: string[]): Fields =>
      Object.fromEntries(names.map((name) => [name, nodes.reduce((sum, node) => sum + Number(node[name]), 0)]));
    const policies = nodes.map((node) => node.maxmemory_policy!);
    const policy = policies.find((each) => each !== 'noeviction') ?? policies[0];
    const hasMemoryLimit = nodes.every((node) => node.maxmemory !== '0');
    const hasAof = nodes.length > 0 && nodes.every((node) => node.aof_enabled === '1');
    return {
      Server: {
        redis_version: await this.version(),
        redis_mode: 'standalone',
        process_id: process.pid,
        uptime_in_seconds: Math.floor(process.uptime()),
        slotwise_cluster: map.name,
        slotwise_map_version: map.version,
        slotwise_nodes: map.nodes.length,
      },
      Clients: { connected_clients: this.countClients() },
      Memory: {
        ...sums('used_memory'),
        maxmemory: hasMemoryLimit ? sums('maxmemory').maxmemory! : 0,
        ...(policy && { maxmemory_policy: policy }),
      },
      Persistence: { loading: 0, aof_enabled: Number(hasAof) },
      Stats: sums('keyspace_hits', 'keyspace_misses', 'expired_keys', 'evicted_keys'),
      Replication: { role: 'master' },
      Cluster: { cluster_enabled: 0 },
    } satisfies Record<string, Fields>;
  }

  /** The settings that CONFIG GET can state truthfully. */
  async settings(): Promise<Fields> {
    const { Memory, Persistence } = await this.sections();
    return {
      databases: this.router.topology.databases.listed.at(-1)! + 1,
      timeout: 0,
      'cluster-enabled': 'no',
      'proto-max-bulk-len': MAX_FRAME_BYTES,
      appendonly: Persistence.aof_enabled ? 'yes' : 'no',
      maxmemory: Memory.maxmemory,
      ...(Memory.maxmemory_policy && { 'maxmemory-policy': Memory.maxmemory_policy }),
    };
  }
}
