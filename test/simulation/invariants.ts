import { parseSlots } from '@slotwise/placement';
import { SLOT_COUNT } from './slot-count.ts';

/** Checks Slotwise's guarantees against the database and the servers as they really are. */
export class Invariants {
  /** The first invariant that was broken. */
  violation;
  /** The last acknowledged value of each key. Values rise with each write. */
  #latest = new Array(SLOT_COUNT).fill(0);
  /** Keys whose latest value a server lost by its own fault, which no guarantee covers. */
  #lost = new Array(SLOT_COUNT).fill(false);
  /** The last value of each key that a client was told is written, and that a failover must therefore keep. */
  #acknowledged = new Array(SLOT_COUNT).fill(0);
  #writes = 0;
  /** For each data user, its server and the slots that any map ever let it use. */
  #grants = new Map();

  constructor(world) {
    this.world = world;
  }

  violate(rule, detail) {
    this.violation ??= { rule, detail, time: this.world.loop.time };
  }

  #ownerOf(slot) {
    return this.world.serverAt(this.world.map.owners[slot].url);
  }

  /** No guarantee covers a former primary that goes on serving stale clients before the coordinator knows or can reach it. */
  #isExcused(server) {
    return server.hasUnnoticedLoss || server.isFailedOver;
  }

  write(server, slot) {
    const { loop } = this.world;
    server.values[slot] = ++this.#writes;
    server.changes[slot]++;
    loop.trace?.(`client writes ${this.#writes} to slot ${slot} on ${server.url}`);
    if (this.#isExcused(server)) {
      this.#lost[slot] ||= server === this.#ownerOf(slot);
      return this.#writes;
    }
    if (server !== this.#ownerOf(slot)) this.violate('two-owners', `Slot ${slot} was written on ${server.url}.`);
    this.#lost[slot] = false;
    return (this.#latest[slot] = this.#writes);
  }

  acknowledged(server, slot, value, hasWaited) {
    const owner = this.#ownerOf(slot);
    if (server === owner) this.#acknowledged[slot] = Math.max(this.#acknowledged[slot], value);
    else if (hasWaited && server.lostPlaceTo?.values[slot] < value) {
      this.violate(
        'lost-write',
        `Slot ${slot} got ${value} on ${server.url}, and that was acknowledged after its failover.`,
      );
    }
  }

  /** Called when a replica is promoted. `before` is the node as the record had it. */
  promoted(before, after, isSwitchover) {
    const { world } = this;
    const [former, successor] = [world.serverAt(before.primary.url), world.serverAt(after.primary.url)];
    // Where the primary and a replica have both restarted, no server has what only those two had. The same holds where
    // the primary restarted just after its users were saved. The guarantees name both cases.
    const hasKept = (replica, link) => replica.runId === link.runId && !replica.copiesRestartedPrimary;
    const isWhole = before.replicas.every(({ url, link }) => !link || hasKept(world.serverAt(url), link));
    const isPromised = isSwitchover || (before.waitsForReplica && isWhole);
    former.lostPlaceTo = isPromised && isWhole ? { values: [...successor.values] } : undefined;
    successor.lostPlaceTo = undefined;
    former.isFailedOver = !isSwitchover;
    for (const slot of parseSlots(before.slots)) {
      const [value, acknowledged] = [successor.values[slot], this.#acknowledged[slot]];
      if (isPromised && isWhole && value < acknowledged) {
        this.violate(
          'lost-write',
          `Slot ${slot} has ${value} on the promoted ${successor.url}, and ${acknowledged} was acknowledged.`,
        );
      }
      this.#acknowledged[slot] = 0;
    }
  }

  /** Called when a restarted server serves its node again, with whatever it had saved. */
  returned({ slots }) {
    for (const slot of parseSlots(slots)) this.#acknowledged[slot] = 0;
  }

  read(server, slot) {
    const value = server.values[slot];
    this.world.loop.note(value);
    if (this.#isExcused(server)) return;
    if (server !== this.#ownerOf(slot)) this.violate('two-owners', `Slot ${slot} was read on ${server.url}.`);
    // A cache that lost a key may miss it, but must never show an older value.
    const isCache = this.world.purpose === 'cache';
    const isAllowed =
      this.#lost[slot] &&
      (!isCache ||
        value === 0 ||
        value > this.#latest[slot] ||
        this.world.sentinels.size > 0 ||
        this.world.hasReplicas);
    if (value === this.#latest[slot] || isAllowed) return;
    this.violate(
      'lost-write',
      `Slot ${slot} holds ${value} on ${server.url}, and ${this.#latest[slot]} was acknowledged.`,
    );
  }

  /** Called when a server loses data by its own fault. */
  serverLostData(server) {
    for (let slot = 0; slot < SLOT_COUNT; slot++) if (this.#ownerOf(slot) === server) this.#lost[slot] = true;
  }

  /** Called when the coordinator deletes a stray key, having just heard `ownerValue` from the slot's owner. */
  deletesStray(server, slot, value, ownerValue) {
    if (this.world.purpose === 'cache' || value <= Math.max(ownerValue ?? 0, 0) || this.world.mayServeOldValues) return;
    this.violate('last-copy-deleted', `Slot ${slot} had ${value} on ${server.url}, and its owner only ${ownerValue}.`);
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
        server.isFailedOver = false;
    }
    for (let slot = 0; before && slot < SLOT_COUNT; slot++) {
      const [from, to] = [before.owners[slot], map.owners[slot]];
      if (from.url === to.url) continue;
      // A server can fail between the last look at it and the commit.
      const hasFailed = (node) => {
        const server = world.serverAt(node.url);
        return server.hasUnnoticedLoss || !server.up || server.runId !== node.runId || server.replicaOf;
      };
      if (isFailover || from.id === to.id || hasFailed(from) || hasFailed(to)) this.#lost[slot] = true;
      if (from.id !== to.id && (isFailover || hasFailed(from) || hasFailed(to))) this.#acknowledged[slot] = 0;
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
    if (!world.members.some(({ process, election }) => process.alive && election.holdsLease)) return 'nobody leads';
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
      if (server.runId !== runId || server.hasUnnoticedLoss || server.isFailedOver)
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
