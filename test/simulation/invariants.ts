import { parseSlots } from '@slotwise/placement';
import { SLOT_COUNT } from './slot-count.ts';
import { Writes } from './writes.ts';

/** Checks Slotwise's guarantees against the database and the servers as they really are. */
export class Invariants {
  /** The first invariant that was broken. */
  violation;
  /** For each data user, its server and the slots that any map ever let it use. */
  #grants = new Map();

  constructor(world) {
    this.world = world;
    this.writes = new Writes(world, (rule, detail) => this.violate(rule, detail));
  }

  violate(rule, detail) {
    this.violation ??= { rule, detail, time: this.world.loop.time };
  }

  #ownerOf(slot) {
    return this.world.serverAt(this.world.map.owners[slot].url);
  }

  /** A former primary goes on serving stale clients until the coordinator knows of that and can reach it. */
  #isExcused(server) {
    return server.hasUnnoticedLoss || server.isFailedOver;
  }

  /** Whether the map lets clients use this process for the slot. */
  #serves(server, slot) {
    const isNamed = server === this.#ownerOf(slot) && server.runId === this.world.map.owners[slot].runId;
    return isNamed && server.up && !server.replicaOf;
  }

  write(server, slot) {
    const { loop, purpose, acknowledge } = this.world;
    const serves = this.#serves(server, slot);
    if (!serves && !this.#isExcused(server)) this.violate('two-owners', `Slot ${slot} was written on ${server.url}.`);
    const choice =
      server.isGivenUp || server.hasUnnoticedLoss
        ? 'given up by an operator'
        : purpose === 'cache'
          ? 'in a cache'
          : acknowledge === 'primary' && 'acknowledged by the primary alone';
    const value = serves ? this.writes.write(server, slot) : this.writes.writeInVain(choice);
    server.values[slot] = value;
    server.changes[slot]++;
    server.writes++;
    loop.trace?.(`client writes ${value} to slot ${slot} on ${server.url}`);
    return value;
  }

  read(server, slot) {
    this.world.loop.note(server.values[slot]);
    if (this.#serves(server, slot)) this.writes.compare(server, slot);
    else if (this.#isExcused(server)) this.world.count('read on a former primary');
    else this.violate('two-owners', `Slot ${slot} was read on ${server.url}.`);
  }

  /** Called when a server is killed, or an operator replaces its data. `cause` is as `Writes.disturb` takes it. */
  serverLostData(server, cause) {
    for (let slot = 0; slot < SLOT_COUNT; slot++) if (this.#ownerOf(slot) === server) this.writes.disturb(slot, cause);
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
    for (const slot of parseSlots(after.slots)) this.writes.disturb(slot, reason, choices);
  }

  /** A late or mistaken command of the coordinator's must never touch a key on the server that serves it. */
  coordinatorChanges(server, slot) {
    const node = this.world.map.owners[slot];
    if (server !== this.#ownerOf(slot) || server.runId !== node.runId || this.#isExcused(server)) return;
    this.violate('live-key-changed', `The coordinator changed slot ${slot} on its owner ${server.url}.`);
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
      const grant = this.#grants.get(node.user) ?? { server, runId: node.runId, slots: 0 };
      if (grant.server === server && grant.runId === node.runId) grant.slots |= node.slotMask & ~map.frozenMask;
      this.#grants.set(node.user, grant);
      if (node.runId === '' && isFailover) server.isFailedOver = true;
      if (node.runId === server.runId && before?.nodes.every(({ user }) => user !== node.user))
        server.isFailedOver = server.isGivenUp = false;
    }
    for (let slot = 0; before && slot < SLOT_COUNT; slot++) {
      const [from, to] = [before.owners[slot], map.owners[slot]];
      const server = world.serverAt(to.url);
      // A target can fail between the last look at it and the commit.
      if (from.id !== to.id && server.hasUnnoticedLoss) this.writes.disturb(slot, 'operator');
      else if (from.id !== to.id && (isFailover || !this.#serves(server, slot))) this.writes.disturb(slot, 'failure');
      if (this.#serves(server, slot)) this.writes.compare(server, slot);
    }
    this.checkOneOwner();
  }

  /** However stale a client is, no map that it could have lets it use a slot on a server that has lost that slot. */
  checkOneOwner() {
    for (const [name, { server, runId, slots }] of this.#grants) {
      const user = server.users.get(name);
      const isUsable = (user?.active && !user.revived) || server.blocked.some((blocked) => blocked.user === name);
      if (!isUsable || !server.up || server.runId !== runId || this.#isExcused(server)) continue;
      for (let slot = 0; slot < SLOT_COUNT; slot++) {
        if (!(slots & (1 << slot)) || this.#ownerOf(slot) === server) continue;
        this.violate('two-owners', `User ${name} can still use slot ${slot} on ${server.url}.`);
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
    for (let slot = 0; slot < SLOT_COUNT; slot++) this.read(this.#ownerOf(slot), slot);
  }
}
