import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createKeyMapper, parseSlots } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import { Bed, TestCluster } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';
import { checkHistory } from './checker/check.ts';
import { violation } from './checker/history.ts';
import { checkLastCopies } from './checker/last-copies.ts';
import { FAULTS, SPOOL_MB } from './faults.ts';
import { STANDBY_FAULTS } from './standby-faults.ts';
import { setTrap } from './steps.ts';
import { ClientProcess, ProxiedClientProcess } from './traffic/client-process.ts';
import { Epoch } from './traffic/epoch.ts';
import { now } from './traffic/journal.ts';
import { databaseOf, DATABASES, MAPPING, MIXED_TAGS as TAGS } from './traffic/keys.ts';

const ALL_FAULTS = { ...FAULTS, ...STANDBY_FAULTS };
/** An aim names its `fault`, or has a `strike` of its own. */
const kindOf = (aim) => ALL_FAULTS[aim.fault] ?? aim;
const PASSWORD = randomBytes(16).toString('hex');
const DURABLE = {
  password: PASSWORD,
  config({ dir }) {
    writeFileSync(join(dir, 'users.acl'), `user default on >${PASSWORD} ~* &* +@all\n`);
    return ['appendonly yes', 'appendfsync always', 'aclfile users.acl'];
  },
};
/** No fault lasts this long, so a patient client's call never times out, and a freeze is not undone by accident. */
const PATIENCE_MS = 60_000;
const IMPATIENCE_MS = 100;
/** Keys that nobody touches, in the busy slots and in others. */
const BALLAST = Array.from(
  { length: 200 },
  (_, index) => `${index % 2 ? '' : TAGS[(index / 2) % TAGS.length]}idle:${index}`,
);

/**
 * A cluster of three under the traffic of four client processes. The coordinator reaches each node through its
 * `control` relay, and clients through its `data` relay. Whatever is found wrong waits in `violations` for `audit`.
 */
export class Rig {
  violations = [];
  /** Each releases something that has long been held up on the wire. */
  stragglers = [];
  tally = { migrations: 0, calls: 0, unknown: 0 };
  #outages = [];
  #epoch;
  #mappers;
  /** More keys that nobody touches, which the latest change of the mapping was to scatter. */
  #loose = [];

  /** `bin` and `env` start another build of the coordinator. A number of `coordinators` share a PostgreSQL database. */
  static async start({ seed = 1, tickMs, bin, env, coordinators } = {}) {
    const rig = new Rig();
    rig.bed = await Bed.start({
      bin,
      coordinators,
      env: { SLOTWISE_HEALTH_INTERVAL_MS: '100', SLOTWISE_SPOOL_MB: String(SPOOL_MB), ...env },
    });
    rig.faults = coordinators ? STANDBY_FAULTS : FAULTS;
    Object.assign(rig, { seed, tickMs, api: rig.bed.api, coordinator: rig.bed.coordinator });
    await rig.#build().catch(async (error) => (await rig.stop(), Promise.reject(error)));
    return rig;
  }

  async #build() {
    const { bed, api } = this;
    const relayTo = async ({ port }) => {
      const relay = await Relay.start(port);
      bed.onStop(() => relay.stop());
      return relay;
    };
    this.dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
    this.nodes = await Promise.all(['n1', 'n2', 'n3'].map((id) => bed.server(id, DURABLE)));
    for (const server of this.nodes) {
      const [control, data] = [await relayTo(server), await relayTo(server)];
      const url = server.url.replace(/\d+$/, control.port);
      const admins = new Map(
        DATABASES.map((db) => [db, db ? server.admin.duplicate({ db }).on('error', () => {}) : server.admin]),
      );
      bed.onStop(() => admins.forEach((admin) => admin.disconnect()));
      Object.assign(server, {
        control,
        data,
        admins,
        node: { id: server.id, url, advertise: `127.0.0.1:${data.port}` },
      });
    }
    const name = 'faults';
    await api.createCluster({ body: { name, keyMapping: MAPPING, nodes: this.nodes.map(({ node }) => node) } });
    this.cluster = new TestCluster(bed, name, this.nodes);
    await this.#readMap();
    await Promise.all(BALLAST.map((key) => this.#ownerOf(key).set(key, key)));

    const { token } = await api.createToken({ body: { name, role: 'client', cluster: name } });
    const client = async (role, commandTimeout, deaf, Process = ClientProcess) =>
      new Process(
        role,
        await relayTo(bed.coordinator),
        { cluster: name, token, commandTimeout, databases: DATABASES },
        deaf,
      );
    this.impatient = await client('impatient', IMPATIENCE_MS);
    this.clients = [await client('plain', PATIENCE_MS), await client('deaf', PATIENCE_MS, true), this.impatient];
    this.clients.push(await client('proxied', PATIENCE_MS, true, ProxiedClientProcess));
    await Promise.all(this.clients.map((each) => each.start()));
    await this.#beginEpoch(1);
  }

  async stop() {
    await Promise.all(this.clients?.map((client) => client.kill()) ?? []);
    await this.bed.stop();
    if (this.dir) rmSync(this.dir, { recursive: true, force: true });
  }

  async #readMap() {
    this.map = await this.cluster.map();
    this.table = tableOf(this.map);
    this.#mappers = new Map(DATABASES.map((db) => [db, createKeyMapper(this.map.keyMapping, db)]));
  }

  slotOf = (key, db = databaseOf(key)) => this.#mappers.get(db).slotOf(key);
  nodeOf = (key) => this.cluster.server(this.table[this.slotOf(key)]);
  #ownerOf = (key) => this.nodeOf(key).admins.get(databaseOf(key));

  /** Writes a change's `loose` keys, and gives the request for its plan. */
  async #requestFor({ loose = [], ...request }) {
    await Promise.all((this.#loose = loose).map((key) => this.#ownerOf(key).set(key, key)));
    return request;
  }

  async #checkIdle(keys) {
    const values = await Promise.all(keys.map((key) => this.#ownerOf(key).get(key)));
    const damaged = keys.filter((key, index) => values[index] !== key);
    if (damaged.length > 0)
      this.violations.push(violation('lost-write', `${damaged.length} idle keys, such as ${damaged[0]}`));
  }

  /** The nodes whose steps a trap watches. Where no key moves, they are two of those that are frozen. */
  #endsOf({ moves, keyMapping }, tag) {
    const tagsOf = (move) => TAGS.filter((each) => parseSlots(move.slots).includes(this.slotOf(each)));
    const source = this.nodeOf(tag);
    if (!keyMapping) {
      const move = moves.find((each) => tagsOf(each).includes(tag));
      return { source, target: this.cluster.server(move.to), tags: tagsOf(move) };
    }
    const later = this.table[createKeyMapper(keyMapping.after).slotOf(tag)];
    const to = [later, ...this.table].find((id) => id !== source.id);
    return { source, target: this.cluster.server(to), tags: [tag] };
  }

  /** Runs a change to its end, and gives the migration. */
  async migrate(change) {
    return this.#settle(await this.cluster.start(await this.#requestFor(change), { maxFreezeMs: PATIENCE_MS }));
  }

  /**
   * As `migrate`, with a fault at one step of the move that takes `tag` along, and the passing faults of `before` at
   * earlier steps. `struck` says whether the migration came to that step, and `inflicted` lists all that it came to.
   */
  async strike(change, last) {
    const { cluster } = this;
    const { mover = 'stream', tag, maxFreezeMs = PATIENCE_MS, before = [] } = last;
    const { prepare, kills = [], losesWrites } = kindOf(last);
    if (losesWrites) this.violations.push(...(await this.audit()));
    const request = await this.#requestFor(change);
    await prepare?.(this);
    const plan = await cluster.plan({ ...request, mover: mover === 'scan' ? 'scan' : 'auto' });
    const ends = this.#endsOf(plan, tag);

    const trap = setTrap(ends, [...before, last], mover);
    const migration = await this.api.startMigration({ name: cluster.name, body: { planId: plan.id, maxFreezeMs } });
    const ended = cluster.waitFor(migration);
    const inflicted = [];
    while (!inflicted.includes(last)) {
      const held = await Promise.race([trap.next(), ended.then(() => undefined)]);
      if (!held || held.aim === last) trap.remove();
      if (!held) break;
      await this.#inflict(held.aim, { migration, ended, ...ends, ...held });
      inflicted.push(held.aim);
    }
    const struck = inflicted.includes(last);
    const outcome = await this.#settle(await ended, {
      hidesNode: inflicted.some((aim) => kindOf(aim).hidesNode),
      losesWrites: struck && losesWrites,
      crashed: struck && kills.length > 0,
    });
    return { ...outcome, struck, inflicted };
  }

  async #inflict(aim, scene) {
    const { ms = 150, client = 0 } = aim;
    const { strike, kills = [], cutsOff = kills } = kindOf(aim);
    const from = now();
    await strike({ rig: this, ms, client: this.clients[client], ...scene });
    if (cutsOff.length > 0) await Promise.all(this.clients.map((each) => each.notice()));
    for (const end of cutsOff) this.#outages.push({ node: scene[end].id, from, to: now() });
  }

  /** Waits for the migration's end and for every node to be in service, and looks at what is left behind. */
  async #settle(started, { hidesNode, losesWrites, crashed } = {}) {
    const migration = await this.cluster.waitFor(started);
    this.tally.migrations++;
    const { frozen } = await this.cluster.map();
    if (frozen) this.violations.push(violation('left-frozen', `slots ${frozen} are still frozen`));
    await until('every node to be armed', async () => {
      await this.#readMap();
      const infos = await Promise.all(this.map.nodes.map(({ id }) => this.cluster.server(id).admin.info('server')));
      return this.map.nodes.every(({ runId }, index) => infos[index].includes(runId));
    });

    const { name } = this.cluster;
    // A node that was down when it left the cluster takes its old keys with it, and its report says so.
    const members = new Set(this.map.nodes.map(({ id }) => id));
    const departed = migration.report.notSafeToSwitchOff.filter(({ node }) => crashed && !members.has(node));
    if (!losesWrites) await Promise.all(departed.map(({ node }) => this.cluster.server(node).admin.flushall()));

    const countHeld = async () =>
      (await this.api.checkCluster({ name })).nodes.reduce((sum, { held }) => sum + held, 0);
    const isSwept = async () => (await this.#strays(losesWrites && members)).length === (await countHeld());
    if (hidesNode) await until('a sweep', isSwept, { timeoutMs: 30_000 }).catch(() => {});
    const strays = await this.#strays(losesWrites && members);
    const described = `${strays.length} keys, such as ${strays[0]}`;
    if (strays.length > 0 && !(await isSwept())) this.violations.push(violation('stray-key', described));
    // Only the crash of a node leaves the coordinator without proof that a copy is spare.
    else if (strays.length > 0 && !crashed) this.violations.push(violation('kept-keys', described));

    this.violations.push(
      ...checkLastCopies(
        [...BALLAST, ...this.#loose],
        await Promise.all(
          this.nodes.flatMap(({ admins }) => Array.from(admins.values(), (admin) => admin.keys('*idle:*'))),
        ),
      ),
    );
    if (losesWrites) await this.#startOver(members);
    else if (strays.length > 0) await this.api.repairCluster({ name, body: { strays: 'delete' } });
    await this.#checkIdle(this.#loose);
    await Promise.all(this.#loose.map((key) => this.#ownerOf(key).del(key)));
    return migration;
  }

  /** The keys that no client can reach, on all servers or only on these. */
  async #strays(only) {
    const servers = this.nodes.filter(({ id }) => !only || only.has(id));
    const strays = servers.flatMap(({ id, admins }) =>
      Array.from(admins, async ([db, admin]) => {
        const isStray = (key) =>
          key.startsWith('slotwise:') ? key.startsWith('slotwise:held:') : this.table[this.slotOf(key, db)] !== id;
        return (await admin.keys('*')).filter(isStray).map((key) => `${key} on ${id}`);
      }),
    );
    return (await Promise.all(strays)).flat();
  }

  /** After a fault that loses writes by its nature: restores what is held, and drops the history without judging it. */
  async #startOver(members) {
    const { name } = this.cluster;
    await Promise.all(this.clients.map((client) => client.rest()));
    await this.api.repairCluster({ name, body: { strays: 'restore-missing' } });
    await this.api.repairCluster({ name, body: { strays: 'delete' } });
    for (const { id, admin } of this.nodes) {
      if (members.has(id)) await this.api.updateNode({ name, id, body: { acceptDataOf: id } });
      else await admin.flushall();
    }
    await this.#epoch.discard(this.#ownerOf);
    await this.#beginEpoch(this.#epoch.number + 1);
  }

  async #beginEpoch(epoch) {
    const path = join(this.dir, `${epoch}.jsonl`);
    this.#epoch = new Epoch(epoch, path, TAGS);
    await this.#epoch.begin(this.#ownerOf);
    await Promise.all(
      this.clients.map((client) => client.work({ path, epoch, tags: TAGS, seed: this.seed, tickMs: this.tickMs })),
    );
  }

  /** Gives all that went wrong since the last audit. Clients rest meanwhile, and go on with new keys. */
  async audit() {
    for (const release of this.stragglers.splice(0)) release();
    await Promise.all(this.clients.map((client) => client.rest()));
    const history = await this.#epoch.end(this.#ownerOf);
    this.tally.calls += history.length;
    this.tally.unknown += history.filter(({ outcome }) => outcome === 'unknown').length;

    const outages = this.#outages.splice(0);
    const wasCutOff = (call) =>
      this.impatient.made(call) ||
      outages.some(({ node, from, to }) => call.error.node === node && call.start <= to && call.end >= from);
    await this.#checkIdle(BALLAST);

    await this.#beginEpoch(this.#epoch.number + 1);
    return [...checkHistory(history, wasCutOff), ...this.violations.splice(0)];
  }
}
