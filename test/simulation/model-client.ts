import { afterReplication, propagate } from './replication.ts';
import { BUSY_KEYS, IDLE_KEYS } from './keys.ts';

/** An SDK as far as safety goes: it acts on whatever map it has, and learns a newer one only when told or refused. */
export class ModelClient {
  /** With `missesEvents` it never hears the coordinator, and has only the maps on the servers. */
  constructor(world, map, missesEvents) {
    Object.assign(this, { world, map, missesEvents });
  }

  learn(map) {
    if (map && map.version > this.map.version) this.map = map;
  }

  write(server, key, { waitForReplica, countWrites }) {
    const { invariants } = this.world;
    const value = invariants.write(server, key);
    if (countWrites || waitForReplica) server.count(true);
    const acknowledge = () => invariants.writes.acknowledged(key, value);
    if (waitForReplica) afterReplication(server, acknowledge);
    else {
      propagate(server);
      acknowledge();
    }
  }

  /** Reads or writes one key. The call is decided now, and reaches its server a little later. */
  call() {
    const { world, map } = this;
    const { loop } = world;
    const key = loop.pick(loop.chance(0.05) ? IDLE_KEYS : BUSY_KEYS);
    const node = map.owners[key];
    const server = world.serverAt(node.url);
    const kind = loop.pick(['read', 'write', 'write', 'blocking write']);
    if (map.frozenMask & (1 << key)) return this.learn(server.stored?.map);
    loop.after(world.latency(), () => {
      if (!server.up) return this.learn(world.serverAt(loop.pick(map.nodes).url).stored?.map);
      const user = server.users.get(node.user);
      // ACL LOAD has closed its connection, and a new one compares the server's map with the client's.
      const isBehind = user?.revived && server.stored?.map.version > map.version;
      if (!user?.active || isBehind || server.runId !== node.runId || server.replicaOf)
        return this.learn(server.stored?.map);
      if (kind === 'read') return world.invariants.read(server, key);
      if (kind === 'write') return this.write(server, key, node);
      const blocked = { user: node.user };
      server.blocked.push(blocked);
      loop.after(loop.between(0, 100), () => {
        if (!server.blocked.includes(blocked)) return;
        server.blocked.splice(server.blocked.indexOf(blocked), 1);
        if (!server.replicaOf) this.write(server, key, node);
      });
    });
  }
}
