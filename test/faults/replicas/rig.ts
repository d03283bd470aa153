import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tableOf } from '@slotwise/protocol';
import { Bed, TestCluster } from '../../harness/bed.ts';
import { Relay } from '../../harness/relay.ts';
import { until } from '../../harness/until.ts';
import { checkHistory } from '../checker/check.ts';
import { violation } from '../checker/history.ts';
import { setTrap } from '../steps.ts';
import { ClientProcess, ProxiedClientProcess } from '../traffic/client-process.ts';
import { Epoch } from '../traffic/epoch.ts';
import { now } from '../traffic/journal.ts';
import { slotOf } from '../traffic/keys.ts';
import { REPLICA_FAULTS } from './faults.ts';

const name = 'replicated';
const REPLICAS = { n1: 1, n2: 2 };
const TIMINGS = { SLOTWISE_HEALTH_INTERVAL_MS: '100', SLOTWISE_DOWN_AFTER_MS: '1500' };
const POLL_MS = 100;
const PATIENCE_MS = 60_000;
/** Clients work for this long before each fault. */
const WARM_UP_MS = 200;

/**
 * Two nodes with managed replicas, under two coordinators and the traffic of three client processes. The coordinators
 * reach each server through its `control` relay, and clients and replicas through its `data` relay.
 */
export class ReplicaRig {
  tally = { migrations: 0, calls: 0, unknown: 0 };
  #epochs = 0;

  static async start({ seed = 1, tickMs, bin, env } = {}) {
    const rig = Object.assign(new ReplicaRig(), { seed, tickMs, dir: mkdtempSync(join(tmpdir(), 'slotwise-')) });
    rig.bed = await Bed.start({ coordinators: 2, bin, env: { ...TIMINGS, ...env } });
    await rig.#build().catch(async (error) => (await rig.stop(), Promise.reject(error)));
    return rig;
  }

  async #relayTo({ port }) {
    const relay = await Relay.start(port);
    this.bed.onStop(() => relay.stop());
    return relay;
  }

  async #server(id) {
    const server = await this.bed.server(id, { config: ['repl-diskless-sync-delay 0'] });
    const [control, data] = [await this.#relayTo(server), await this.#relayTo(server)];
    data.inspect = (chunk, direction, link) =>
      (link.isReplication ||= direction === 'request' && chunk.includes('PSYNC'));
    const input = { url: server.url.replace(/\d+$/, control.port), advertise: `127.0.0.1:${data.port}` };
    return Object.assign(server, { control, data, input, address: `redis://127.0.0.1:${control.port}` });
  }

  async #build() {
    const { bed } = this;
    const groups = await Promise.all(
      Object.entries(REPLICAS).map(([id, count]) =>
        Promise.all(Array.from({ length: count + 1 }, () => this.#server(id))),
      ),
    );
    const nodes = groups.map(([{ id, input }, ...others]) => ({
      id,
      ...input,
      replicas: others.map((each) => each.input),
    }));
    await bed.api.createCluster({ body: { name, nodes } });
    this.cluster = new TestCluster(bed, name, groups.flat());
    this.cluster.pollMs = POLL_MS;
    await this.#settle();

    const options = { ...(await this.cluster.access()), commandTimeout: PATIENCE_MS };
    const [first, second] = bed.standbys.coordinators;
    this.clients = [
      new ClientProcess('plain', await this.#relayTo(second), options),
      new ClientProcess('deaf', await this.#relayTo(first), options, true),
      new ProxiedClientProcess('proxied', await this.#relayTo(first), options),
    ];
    await Promise.all(this.clients.map((client) => client.start()));
  }

  async stop() {
    await Promise.all(this.clients?.map((client) => client.kill()) ?? []);
    await this.bed.stop();
    rmSync(this.dir, { recursive: true, force: true });
  }

  #serverAt = ({ address }) => this.cluster.servers.find((server) => server.address === address);
  #viewOf = (id) => this.nodes.find((node) => node.id === id);
  #nodeOf = (key) => this.table[slotOf(key)];
  #ownerOf = (key) => this.#serverAt(this.#viewOf(this.#nodeOf(key))).admin;

  /** Waits until writes wait for a replica again, and the servers themselves confirm that each replica follows. */
  async #settle() {
    const follows = async (replica) =>
      replica.state === 'in-sync' &&
      /master_link_status:up/.test(await this.#serverAt(replica).admin.info('replication'));
    const isWhole = async ({ status, waitsForReplica, replicas }) =>
      status === 'up' && waitsForReplica && (await Promise.all(replicas.map(follows))).every(Boolean);
    await until(
      'every replica to be in sync',
      async () => {
        ({ nodes: this.nodes } = await this.bed.api.getCluster({ name }));
        return (await Promise.all(this.nodes.map(isWhole))).every(Boolean);
      },
      { everyMs: POLL_MS },
    );
    this.table = tableOf(await this.cluster.map());
  }

  /** Starts to move the slot of `tag` to the other node, and holds that up at a step. */
  async #holdMigration(tag, { step, mover }) {
    const [source, target] = this.nodes.toSorted((a) => (a.id === this.#nodeOf(tag) ? -1 : 1));
    const plan = await this.cluster.plan({
      moves: [{ slots: String(slotOf(tag)), to: target.id }],
      mover: mover === 'scan' ? 'scan' : 'auto',
      // The nodes differ in their number of replicas.
      accept: ['durability'],
    });
    const ends = { source: this.#serverAt(source), target: this.#serverAt(target), tags: [tag] };
    const trap = setTrap(ends, [{ step }], mover);
    const ended = this.cluster.waitFor(await this.bed.api.startMigration({ name, body: { planId: plan.id } }));
    const held = await Promise.race([trap.next(), ended.then(() => undefined)]).finally(trap.remove);
    this.tally.migrations++;
    return { ended, release: held?.release, source: source.id, target: target.id };
  }

  /**
   * One fault under traffic, on the node that owns `tag`, or on one `end` of a `migration` of its slot. With
   * `killsLeader` the leading coordinator dies at the same moment. Gives all that went wrong.
   */
  async strike({ fault, tag, migration, killsLeader }) {
    const epoch = new Epoch(++this.#epochs, join(this.dir, `${this.#epochs}.jsonl`));
    await epoch.begin(this.#ownerOf);
    await Promise.all(
      this.clients.map((each) =>
        each.work({ path: epoch.path, epoch: epoch.number, seed: this.seed, tickMs: this.tickMs }),
      ),
    );
    await sleep(WARM_UP_MS);
    const leader = killsLeader && (await this.bed.standbys.leader());
    const moving = migration && (await this.#holdMigration(tag, migration));
    const id = moving?.[migration.end] ?? this.#nodeOf(tag);

    const from = now();
    await this.#inflict(REPLICA_FAULTS[fault], id, async () => {
      moving?.release?.();
      if (leader) await leader.kill();
    });
    if (leader) await leader.start();
    const moved = await moving?.ended;
    await this.#settle();
    await Promise.all(this.clients.map((client) => client.rest()));
    const violations = this.#judge(await epoch.end(this.#ownerOf), REPLICA_FAULTS[fault].failsOver && { id, from });
    if (moved && moved.state !== 'completed') violations.push(violation('migration-failed', moved.reason));
    // The cluster trusts the tester, so after a failover or a takeover nothing proves that a moved key's former copy is spare.
    if (moved && (REPLICA_FAULTS[fault].failsOver || killsLeader))
      await this.bed.api.repairCluster({ name, body: { strays: 'delete' } });
    return violations;
  }

  async #inflict({ begin, lastsUntil, end }, id, meanwhile) {
    const { api } = this.bed;
    let heal;
    const scene = {
      primary: this.#serverAt(this.#viewOf(id)),
      replica: this.#serverAt(this.#viewOf(id).replicas[0]),
      healed: new Promise((resolve) => (heal = resolve)),
      switchOver: () => api.switchover({ name, id, body: {} }),
    };
    await Promise.all([begin(scene), meanwhile()]);
    await until(
      'the fault to be dealt with',
      async () => {
        const { nodes } = await api.getCluster({ name });
        return lastsUntil({ ...scene, view: nodes.find((node) => node.id === id) });
      },
      { everyMs: POLL_MS },
    );
    heal();
    await end?.(scene);
  }

  /**
   * Around a failover, a read may show a write that is then lost unacknowledged, or come from the former primary. So
   * clients' reads from the first write in doubt on are left out. Every write is judged, and so are the last reads.
   */
  #judge(history, failover) {
    const doubted = history.filter(({ outcome }) => outcome === 'unknown');
    this.tally.calls += history.length;
    this.tally.unknown += doubted.length;
    if (!failover) return checkHistory(history);
    const from = Math.min(failover.from, ...doubted.map(({ start }) => start));
    const judged = history.filter(({ verb, client, end }) => verb !== 'read' || client === 'auditor' || end < from);
    return checkHistory(judged, ({ error, end }) => error.node === failover.id && end >= failover.from);
  }
}
