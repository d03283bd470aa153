import { parseSlots } from '@slotwise/placement';
import { KEY_COUNT, keysOfSlots } from './keys.ts';
import { Writes } from './writes.ts';

/** Checks Slotwise's guarantees against the database and the servers as they really are. */
export class Invariants {
  /** The first invariant that was broken. */
  violation;
  /** For each data user, its server and the keys that any map ever let it use. */
  #grants = new Map();

  constructor(world) {
    this.world = world;
    this.writes = new Writes(world, (rule, detail) => this.violate(rule, detail));
  }

  violate(rule, detail) {
    this.violation ??= { rule, detail, time: this.world.loop.time };
  }

  #ownerOf(key) {
    return this.world.serverAt(this.world.map.owners[key].url);
  }

  /** A former primary goes on serving stale clients until the coordinator knows of that and can reach it. */
  #isExcused(server) {
    return server.hasUnnoticedLoss || server.isFailedOver;
  }

  /** Whether the map lets clients use this process for the key. */
  #serves(server, key) {
    const isNamed = server === this.#ownerOf(key) && server.runId === this.world.map.owners[key].runId;
    return isNamed && server.up && !server.replicaOf;
  }

  write(server, key) {
    const { loop, purpose, acknowledge } = this.world;
    const serves = this.#serves(server, key);
    if (!serves && !this.#isExcused(server)) this.violate('two-owners', `Key ${key} was written on ${server.url}.`);
    const choice =
      server.isGivenUp || server.hasUnnoticedLoss
        ? 'given up by an operator'
        : purpose === 'cache'
          ? 'in a cache'
          : acknowledge === 'primary' && 'acknowledged by the primary alone';
    const value = serves ? this.writes.write(server, key) : this.writes.writeInVain(choice);
    server.values[key] = value;
    server.changes[key]++;
    server.writes++;
    loop.trace?.(`client writes ${value} to key ${key} on ${server.url}`);
    return value;
  }

  read(server, key) {
    this.world.loop.note(server.values[key]);
    if (this.#serves(server, key)) this.writes.compare(server, key);
    else if (this.#isExcused(server)) this.world.count('read on a former primary');
    else this.violate('two-owners', `Key ${key} was read on ${server.url}.`);
  }

  /** Called when a server is killed, or an operator replaces its data. `cause` is as `Writes.disturb` takes it. */
  serverLostData(server, cause) {
    for (let key = 0; key < KEY_COUNT; key++) if (this.#ownerOf(key) === server) this.writes.disturb(key, cause);
  }

  /** Called as a node gets another primary, or an operator has it go on with a restarted one. */
  promoted(before, after, cause) {
    const [former, successor] = [before, after].map(({ primary }) => this.world.serverAt(primary.url));
    Object.assign(former, { isFailedOver: cause !== 'switchover', isGivenUp: cause === 'operator' });
    // A switchover undoes nothing, unless its successor has died since it was last seen.
    if (cause === 'switchover' && successor.up && successor.runId === after.primary.successor) return;
    const isOrdered = cause === 'operator' && !after.sentinel;
    const isInSync = before.replicas?.some(({ link }) => link?.inSync && link.runId === successor.runId);
    // Not even an operator's word lets a cache serve what a server has loaded from its disk.
    const inCache = isInSync ? 'promotion' : 'failure';
    const reason = isOrdered && this.world.purpose === 'cache' ? inCache : cause === 'operator' ? cause : 'promotion';
    const choices = isOrdered && successor.runId === after.primary.successor && successor.up ? this.world.choices : [];
    for (const key of keysOfSlots(this.world.map.keyMapping, parseSlots(after.slots)))
      this.writes.disturb(key, reason, choices);
  }

  /** A late or mistaken command of the coordinator's must never touch a key on the server that serves it. */
  coordinatorChanges(server, key) {
    const node = this.world.map.owners[key];
    if (server !== this.#ownerOf(key) || server.runId !== node.runId || this.#isExcused(server)) return;
    this.violate('live-key-changed', `The coordinator changed key ${key} on its owner ${server.url}.`);
  }

  /** Once a leader has done work on a server, beyond deleting users, no former leader may change anything there. */
  changesInTerm(server, { id: { number } }, isWork = true) {
    if (number < server.latestTerm) {
      this.violate('deposed-leader', `Term ${number} changed ${server.url} after term ${server.latestTerm} had.`);
    } else if (isWork) server.latestTerm = number;
  }

  /** Called with each map as it is committed, when `world.map` is already that map. */
  mapCommitted(before, map, isFailover) {
    const { world } = this;
    if (before && map.version <= before.version)
      this.violate('map-version', `Map ${map.version} follows ${before.version}.`);
    for (const node of map.nodes) {
      const server = world.serverAt(node.url);
      const grant = this.#grants.get(node.user) ?? { server, runId: node.runId, keys: 0 };
      if (grant.server === server && grant.runId === node.runId) grant.keys |= node.keyMask & ~map.frozenMask;
      this.#grants.set(node.user, grant);
      if (node.runId === '' && isFailover) server.isFailedOver = true;
      if (node.runId === server.runId && before?.nodes.every(({ user }) => user !== node.user))
        server.isFailedOver = server.isGivenUp = false;
    }
    for (let key = 0; before && key < KEY_COUNT; key++) {
      const [from, to] = [before.owners[key], map.owners[key]];
      const server = world.serverAt(to.url);
      // A target can fail between the last look at it and the commit.
      if (from.id !== to.id && server.hasUnnoticedLoss) this.writes.disturb(key, 'operator');
      else if (from.id !== to.id && (isFailover || !this.#serves(server, key))) this.writes.disturb(key, 'failure');
      if (this.#serves(server, key)) this.writes.compare(server, key);
    }
    this.checkOneOwner();
  }

  /** However stale a client is, no map that it could have lets it use a key on a server that has lost that key. */
  checkOneOwner() {
    for (const [name, { server, runId, keys }] of this.#grants) {
      const user = server.users.get(name);
      const isUsable = (user?.active && !user.revived) || server.blocked.some((blocked) => blocked.user === name);
      if (!isUsable || !server.up || server.runId !== runId || this.#isExcused(server)) continue;
      for (let key = 0; key < KEY_COUNT; key++) {
        if (!(keys & (1 << key)) || this.#ownerOf(key) === server) continue;
        this.violate('two-owners', `User ${name} can still use key ${key} on ${server.url}.`);
      }
    }
  }

  /** Why the cluster has not yet settled, or undefined if it has. */
  unsettled() {
    const { world } = this;
    const { cluster, migrations } = world.database;
    if (!world.members.some(({ process, election }) => process.alive && election.hasLease)) return 'nobody leads';
    if (cluster.outdated) return 'the database is taken to be outdated';
    if (cluster.freezes.length > 0) return 'slots are frozen';
    if (cluster.tombstones.length > 0) return 'a former server still has a tombstone';
    for (const { ended } of migrations.values()) if (!ended) return 'a migration has not ended';
    for (const { id, needsSweep, lentSlots, replicas = [], failover } of cluster.nodes) {
      if (failover || replicas.some(({ link }) => !link?.inSync)) return `a replica of node ${id} is not in sync`;
      if (needsSweep || lentSlots !== undefined) return `node ${id} is yet to be swept, or to get its slots back`;
    }
    for (const { id, url, runId, user } of world.map.nodes) {
      const server = world.serverAt(url);
      if (!server.up || server.runId !== runId || server.hasUnnoticedLoss || server.isFailedOver)
        return `node ${id} is not in service`;
      if (server.stored?.map.version !== cluster.version) return `node ${id} has an old map`;
      if (!server.users.get(user)?.active) return `node ${id} lacks its data user`;
      for (const [name, { active }] of server.users) {
        if (active && name !== user && !name.endsWith('observer') && this.#wasInUse(name))
          return `node ${id} still has ${name}`;
      }
    }
  }

  /** A data user that no map ever named is harmless, since nobody knows its name. */
  #wasInUse(name) {
    return this.#grants.has(name) || name.includes('-worker-');
  }

  readAll() {
    for (let key = 0; key < KEY_COUNT; key++) this.read(this.#ownerOf(key), key);
  }
}
