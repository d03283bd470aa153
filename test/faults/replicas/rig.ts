import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { tableOf } from '@slotwise/protocol';
import { Bed, TestCluster } from '../../harness/bed.ts';
import { Relay } from '../../harness/relay.ts';
import { until } from '../../harness/until.ts';
import { isUnknown, violation } from '../checker/history.ts';
import { checkIncidents, noExcuses } from '../checker/incidents.ts';
import { setTrap } from '../steps.ts';
import { ClientProcess, ProxiedClientProcess } from '../traffic/client-process.ts';
import { Epoch } from '../traffic/epoch.ts';
import { slotOf, TAGS } from '../traffic/keys.ts';
import { coordinatorsOf } from './coordinators.ts';
import { prepareDisks } from './disks.ts';
import { REPLICA_FAULTS } from './faults.ts';
import { RELAYS } from './relays.ts';
import { POLL_MS, Scene, STUCK_MS } from './scene.ts';

const name = 'replicated';
const QUICK_CHECKS = { SLOTWISE_HEALTH_INTERVAL_MS: '100', SLOTWISE_DOWN_AFTER_MS: '1500' };
/** The rig decides what a crash takes from an AOF, so waiting for its syncs would only cost time. */
const CONFIG = ['repl-diskless-sync-delay 0', 'appendfsync no'];
const PATIENCE_MS = 60_000;
/** The traffic is in these in turn, one for each round. Both spread every key, so a key has the same slot in each. */
const DATABASES = [0, 2];
const WAITING = { everyMs: POLL_MS, timeoutMs: STUCK_MS };

/** Nodes with managed replicas, under two coordinators and the traffic of three client processes in one of two databases. */
export class ReplicaRig {
  tally = { migrations: 0, calls: 0, unknown: 0, excused: noExcuses() };
  #epochs = 0;

  /**
   * `replicas` has their number for each node. `network` connects the processes, and `faults` are those that it allows.
   * With a `release`, the coordinators, the SDK and the proxy are that release's. The coordinators check each server ten
   * times a second, unless they get `defaultTimings`.
   */
  static async start({ seed = 1, tickMs, replicas = [1, 2], network = RELAYS, faults = REPLICA_FAULTS, ...rest } = {}) {
    const { coordinators = 2, release, bin = release?.bin, env, defaultTimings } = rest;
    const rig = Object.assign(new ReplicaRig(), { seed, tickMs, network, faults });
    rig.dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
    rig.bed = await Bed.start({ coordinators, bin, env: { ...(!defaultTimings && QUICK_CHECKS), ...env } });
    rig.api = rig.bed.api;
    await rig.#build(replicas, release).catch(async (error) => (await rig.stop(), Promise.reject(error)));
    return rig;
  }

  async #server(id) {
    const args = [];
    const server = await this.network.server(this.bed, id, { config: CONFIG, args });
    return Object.assign(server, { args, admins: [server.admin] });
  }

  async #build(replicas, release) {
    const { bed } = this;
    const groups = await Promise.all(
      replicas.map((count, index) =>
        Promise.all(Array.from({ length: count + 1 }, () => this.#server(`n${index + 1}`))),
      ),
    );
    const nodes = groups.map(([{ id, input }, ...others]) => ({
      id,
      ...input,
      replicas: others.map((each) => each.input),
    }));
    this.databases = release ? undefined : DATABASES;
    const keyMapping = this.databases && {
      type: 'crc16',
      spread: Object.fromEntries(DATABASES.map((db) => [db, ['*']])),
    };
    await bed.api.createCluster({ body: { name, nodes, keyMapping } });
    this.cluster = new TestCluster(bed, name, groups.flat());
    await this.#settle();

    const options = { ...(await this.cluster.access()), commandTimeout: PATIENCE_MS };
    const client = async (Process, role, coordinator, deaf) => {
      const feed = await Relay.start(coordinator.port, this.network.hub?.host);
      bed.onStop(() => feed.stop());
      const made = new Process(role, feed, options, deaf);
      return Object.assign(made, { coordinator }, release, await this.network.clientHost(bed));
    };
    const [first, second = first] = bed.standbys?.coordinators ?? [bed.coordinator];
    this.clients = [
      await client(ClientProcess, 'plain', second),
      await client(ClientProcess, 'deaf', first, true),
      await client(ProxiedClientProcess, 'proxied', first),
    ];
    if (this.network.hub)
      this.clients.push(Object.assign(await client(ClientProcess, 'reader', second), { onlyReads: true }));
    await Promise.all(this.clients.map((each) => each.start()));
  }

  async stop() {
    await Promise.all(this.clients?.map((client) => client.kill()) ?? []);
    await this.bed.stop();
    rmSync(this.dir, { recursive: true, force: true });
  }

  /** The primary and then the replicas, as they were when the node was last whole. */
  serversOf(id) {
    const view = this.nodes.find((node) => node.id === id);
    return [view, ...view.replicas].map(({ address }) => this.cluster.servers.find((each) => each.address === address));
  }

  tagsOf = (id) => TAGS.filter((tag) => this.table[slotOf(tag)] === id);
  #ownerOf = (key) => this.adminOf(this.serversOf(this.table[slotOf(key)])[0]);

  /** A plain connection to the database of the round under way. */
  adminOf({ admin, admins }) {
    const { db = 0 } = this;
    if (!admins[db]) {
      admins[db] = admin.duplicate({ db }).on('error', () => {});
      this.bed.onStop(() => admins[db].disconnect());
    }
    return admins[db];
  }

  /** Waits until writes wait for a replica again, and the servers themselves confirm that each replica follows. */
  async #settle() {
    const isWhole = async ({ id, status, waitsForReplica, replicas }, map) => {
      if (status !== 'up' || !waitsForReplica || replicas.some(({ state }) => state !== 'in-sync')) return false;
      const servers = this.serversOf(id);
      const [own, ...others] = await Promise.all(servers.map(({ admin }) => admin.info('server', 'replication')));
      const follows = (info) => info.includes(`master_port:${servers[0].advertisedPort}\r\nmaster_link_status:up`);
      return own.includes(`run_id:${map.nodes.find((node) => node.id === id).runId}\r`) && others.every(follows);
    };
    const areWhole = async () => {
      const map = await this.cluster.map();
      ({ nodes: this.nodes } = await this.api.getCluster({ name }));
      this.table = tableOf(map);
      this.runIds = map.nodes.map(({ runId }) => runId);
      return (await Promise.all(this.nodes.map((node) => isWhole(node, map)))).every(Boolean);
    };
    await until('every replica to be in sync', areWhole, WAITING);
  }

  /** Starts to move a busy slot. Where there are relays, it holds the move up at a `step`. */
  async #beginMigration({ from, to, step, mover }) {
    const [tag] = this.tagsOf(from);
    const plan = await this.cluster.plan({
      moves: [{ slots: String(slotOf(tag)), to }],
      mover: mover === 'scan' ? 'scan' : 'auto',
      // The nodes differ in their disks and their number of replicas.
      accept: ['durability'],
    });
    const [[source], [target]] = [this.serversOf(from), this.serversOf(to)];
    const trap = step && setTrap({ source, target, tags: [tag] }, [{ step }], mover);
    const { id } = await this.api.startMigration({ name, body: { planId: plan.id } });
    const ended = this.cluster.waitFor({ id });
    const held = trap && (await Promise.race([trap.next(), ended.then(() => undefined)]).finally(trap.remove));
    this.tally.migrations++;
    return { ended, release: held?.release };
  }

  async #beginEpoch() {
    const epoch = new Epoch(++this.#epochs, join(this.dir, `${this.#epochs}.jsonl`));
    this.db = this.databases?.[epoch.number % this.databases.length];
    await epoch.begin(this.#ownerOf);
    const shift = { path: epoch.path, epoch: epoch.number, db: this.db, seed: this.seed, tickMs: this.tickMs };
    await Promise.all(this.clients.map((client) => client.work(shift)));
    await this.#untilServed(epoch);
    return epoch;
  }

  /** Waits until every node has taken another write of the clients. */
  async #untilServed({ slots }) {
    const takesWrites = async ({ id }) => {
      const counters = slots.map(({ counter }) => counter).filter((key) => this.table[slotOf(key)] === id);
      const read = async () => String(await this.#ownerOf(counters[0]).mget(counters));
      const before = await read();
      await until(`clients to write to ${id}`, async () => (await read()) !== before, { timeoutMs: STUCK_MS });
    };
    await Promise.all(this.nodes.map(takesWrites));
  }

  /**
   * One round under traffic: `faults` strike different nodes at the same moment. Each names its `fault`, its `node`, and
   * the `disks` of the primary and the replicas. A `migration` may be under way, and with `killsLeader` the leading
   * coordinator dies too. Gives all that went wrong, what was excused, and the faults that `struck`.
   */
  async strike({ faults, migration, killsLeader }) {
    const epoch = await this.#beginEpoch();
    const kinds = faults.map(({ fault }) => this.faults[fault]);
    const prepare = async ({ node, disks }, at) => {
      await prepareDisks(this.serversOf(node), kinds[at].disks ?? disks);
      await kinds[at].prepare?.(this.serversOf(node)[0]);
    };
    await Promise.all(faults.map(prepare));
    const leader = killsLeader && (await this.bed.standbys.leader());
    const moving = migration && (await this.#beginMigration(migration));
    const [tableBefore, runIdsBefore] = [this.table, this.runIds];

    const cutOff = new Set(this.clients.filter(({ deaf, coordinator }) => deaf || coordinator === leader));
    const scenes = faults.map((fault) => new Scene({ rig: this, epoch, cutOff }, fault));
    const coordinators = this.bed.standbys && coordinatorsOf(this.bed);
    const playing = scenes.map((scene, at) => scene.play(kinds[at], coordinators));
    moving?.release?.();
    await Promise.all([...playing, leader && leader.kill()]);
    if (leader) await leader.start();
    const moved = await moving?.ended;
    await this.#settle();
    // The deaf client reads the map from the primaries that it knows. If none of them is left, it needs the coordinator.
    const deaf = this.clients.find((client) => client.deaf);
    if (!this.runIds.some((runId) => runIdsBefore.includes(runId))) deaf.hear(true);
    await this.#untilServed(epoch);

    const incidents = scenes.map((scene, at) => scene.incident(kinds[at], [tableBefore, this.table]));
    const { violations, excused } = await this.#audit(epoch, incidents);
    deaf.hear(false);
    if (moved && moved.state !== 'completed') violations.push(violation('migration-failed', moved.reason));
    if (violations.length === 0) await this.#tidyUp(incidents, moved);
    return { violations, excused, struck: faults.filter((_, at) => !scenes[at].missed) };
  }

  async #audit(epoch, incidents) {
    await Promise.all(this.clients.map((client) => client.rest()));
    const differing = await Promise.all(this.nodes.map(({ id }) => this.#compareReplicas(id, epoch)));
    const history = await epoch.end(this.#ownerOf);
    const { violations, excused } = checkIncidents(history, incidents);
    this.tally.calls += history.length;
    this.tally.unknown += history.filter(isUnknown).length;
    for (const [reason, count] of Object.entries(excused)) this.tally.excused[reason] += count;
    return { violations: [...violations, ...differing.flat()], excused };
  }

  /** A replica that is in sync must come to hold what its primary holds, or the next failover would lose that. */
  #compareReplicas(id, epoch) {
    const valuesOn = async (server) =>
      new Map(
        Array.from(await epoch.copyOn(this.adminOf(server), this.tagsOf(id)), ([key, { value }]) => [key, value]),
      );
    const areAlike = async () => {
      const [own, ...others] = await Promise.all(this.serversOf(id).map(valuesOn));
      return others.every((other) => isDeepStrictEqual(other, own));
    };
    return until('replicas to be alike', areAlike, WAITING).then(
      () => [],
      () => [violation('replica-differs', `a replica of ${id} is in sync, and has other values than its primary`)],
    );
  }

  /** What an operator would do next, so that one round's remains do not block the next round's migration. */
  async #tidyUp(incidents, moved) {
    const { findings } = await this.api.diagnose({ name });
    for (const { node: id } of findings.filter(({ code }) => code === 'keys-lost'))
      await this.api.updateNode({ name, id, body: { acceptDataOf: id } });
    // After a failover nothing may prove that a moved key's former copy is spare.
    if (moved || incidents.some(({ crash }) => crash))
      await this.api.repairCluster({ name, body: { strays: 'delete' } });
  }
}
