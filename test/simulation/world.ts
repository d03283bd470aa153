import { parseSlots } from '@slotwise/placement';
import { startMember } from './coordinator.ts';
import { ModelDatabase } from './model-database.ts';
import { ModelServer } from './model-server.ts';
import { Invariants } from './invariants.ts';
import { keysOfSlots } from './keys.ts';

const maskOf = (keys) => keys.reduce((mask, key) => mask | (1 << key), 0);

/** All that exists in one run. */
export class World {
  database = new ModelDatabase(this);
  invariants = new Invariants(this);
  clients = [];
  /** The coordinators' processes, each with its election. */
  members = [];
  /** The process and the controller of the leader that began last. */
  coordinator;
  /** The primary and the epoch that each node's Sentinels name. */
  sentinels = new Map();
  /** The latest map in the database. */
  map;
  /** The data of the replicas that answered as an operator last asked for a promotion. */
  choices = [];
  /** A server has lost its position, so that only an operator can tell which is ahead. */
  hasLostPosition = false;
  /** The latest record in the database. */
  record;
  /** Most of the run's migrations change the key mapping. */
  changesMapping = false;
  /** The chance that a message is held up for long. */
  stallRate = 0;
  /** The `type` of effect whose next request is held up, and for how many `ms`. */
  heldUp;
  /** Called as a server answers a worker during a freeze. Gives the time by which that answer is held up. */
  onAnswerInFreeze;
  /** What happened, by name, so that a run can show that it reached the cases which it is meant to. */
  tally = {};
  #servers = new Map();
  #maps = new Map();

  constructor(loop) {
    this.loop = loop;
    this.purpose = loop.pick(['store', 'cache']);
    this.hasReplicas = loop.chance(0.3);
    this.acknowledge = this.hasReplicas && loop.chance(0.15) ? 'primary' : undefined;
    /** Several coordinators share the database, as with PostgreSQL. */
    this.isShared = loop.chance(0.5);
  }

  get servers() {
    return [...this.#servers.values()];
  }

  addServer() {
    const server = new ModelServer(this.loop, this.#servers.size + 1);
    server.hasLog = this.hasReplicas && this.loop.chance(0.3);
    this.#servers.set(server.url, server);
    return server;
  }

  serverAt(url) {
    return this.#servers.get(url);
  }

  latency() {
    return this.loop.chance(this.stallRate) ? this.loop.between(20, 1500) : this.loop.between(0.1, 3);
  }

  holdUpOf(effects) {
    const { heldUp } = this;
    if (!heldUp || !effects.some(({ type }) => type === heldUp.type)) return 0;
    this.heldUp = undefined;
    return heldUp.ms;
  }

  count(name) {
    this.tally[name] = (this.tally[name] ?? 0) + 1;
  }

  startMember() {
    this.members = [...this.members.filter(({ process }) => process.alive), startMember(this)];
  }

  /** A map as clients read it, with the owner of each key, and the keys of its slots as bit masks. */
  parseMap(text) {
    if (this.#maps.has(text)) return this.#maps.get(text);
    const map = Object.assign(JSON.parse(text), { owners: [] });
    map.frozenMask = maskOf(keysOfSlots(map.keyMapping, parseSlots(map.frozen)));
    for (const node of map.nodes) {
      const keys = keysOfSlots(map.keyMapping, parseSlots(node.slots));
      Object.assign(node, { url: `redis://${node.host}:${node.port}`, keyMask: maskOf(keys) });
      for (const key of keys) map.owners[key] = node;
    }
    this.#maps.set(text, map);
    return map;
  }

  /** Called by the database as it stores a commit. */
  committed({ cluster, map, audit = [], migration }) {
    this.loop.trace?.(
      `revision ${cluster.revision}: ${map?.reason ?? audit[0]?.detail ?? migration?.view.reason ?? ''}`,
    );
    for (const { action } of audit) this.count(action === 'endMigration' ? migration.view.state : action);
    if (audit[0]?.detail.endsWith('switchover.')) this.count('switchover');
    if (audit[0]?.detail.endsWith('after a restart.')) this.count('promoted by position');
    for (const node of cluster.nodes) {
      const former = this.record?.nodes.find(({ id }) => id === node.id) ?? node;
      const isOrdered = node.primary.runId === '' && node.lossAcceptedAt !== former.lossAcceptedAt;
      if (!isOrdered && former.primary.url === node.primary.url) continue;
      const cause = isOrdered || node.sentinel ? 'operator' : node.switchedFrom ? 'switchover' : 'promotion';
      this.invariants.promoted(former, node, cause);
    }
    this.record = cluster;
    if (!map) return;
    const before = this.map;
    this.map = this.parseMap(map.text);
    if (map.reason === 'Freeze undone') this.count('thaw');
    if (map.reason === 'Key mapping changed')
      this.count(migration.handovers.length > 0 ? 'keys remapped' : 'remapped in place');
    for (const { primary } of cluster.nodes) {
      const server = this.serverAt(primary.url);
      const isNoticed = primary.runId === server.runId && primary.promotionId === server.promotionId;
      if (isNoticed && !server.deposed && !server.replicaOf) server.hasUnnoticedLoss = false;
    }
    this.invariants.mapCommitted(before, this.map, audit[0]?.action === 'failOver');
  }
}
