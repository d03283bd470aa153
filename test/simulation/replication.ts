// Replication between model servers. The stream carries whole states, in order, each with its offset.

const RECONNECT_MS = 100;
const PING_MS = 500;

/** A replica's connection to its primary. */
class Link {
  acknowledged = 0;
  heardAt;
  #lastArrival = 0;

  constructor(world, primary, replica) {
    Object.assign(this, { world, primary, replica, source: replica.source, heardAt: world.loop.time });
    this.account = primary.users.get(replica.source.user);
    this.generations = primary.generation + replica.generation;
    this.user = replica.source.user;
  }

  get isOpen() {
    const { primary, replica } = this;
    // Generations only rise, so their sum changes whenever either does.
    const isSameRun = this.generations === primary.generation + replica.generation;
    return isSameRun && replica.link === this && primary.users.get(this.user) === this.account && !primary.replicaOf;
  }

  /** What is on its way is lost if the link closes first. */
  send() {
    const { world, primary, replica } = this;
    const { loop } = world;
    const state = {
      values: [...primary.values],
      stored: primary.stored,
      offset: primary.offset,
      replicationId: primary.replicationId,
    };
    const delay = () => Math.max(replica.replicationCutUntil, loop.time + world.latency());
    loop.at((this.#lastArrival = Math.max(this.#lastArrival, delay() + replica.lagMs)), () => {
      if (!this.isOpen) return;
      if (replica.replicationId !== state.replicationId) replica.promotionId = '';
      Object.assign(replica, state);
      this.isSynced = true;
      loop.at(delay(), () => {
        if (!this.isOpen) return;
        Object.assign(this, { acknowledged: Math.max(this.acknowledged, state.offset), heardAt: loop.time });
        primary.waiting = primary.waiting.filter(({ offset, run }) => offset > state.offset || void run());
      });
    });
  }
}

/** Passes a primary's latest change on to its replicas. */
export function propagate(primary) {
  if (primary.replicaOf) return;
  primary.offset++;
  primary.links = primary.links.filter((link) => link.isOpen);
  for (const link of primary.links) link.send();
}

/** WAIT 1: calls `run` once a replica has all that the primary has now, unless the primary's connections close first. */
export function afterReplication(primary, run) {
  propagate(primary);
  primary.waiting.push({ offset: primary.offset, run });
}

/** REPLICAOF. Without a source the server stops, and keeps its data. */
export function replicate(world, server, source) {
  const { loop } = world;
  loop.trace?.(`${server.url} replicates ${source?.port ?? 'no one'} at offset ${server.offset}`);
  if (!source && server.replicaOf) {
    Object.assign(server, { promotionId: server.replicationId, promotedAt: server.offset, replicationId: loop.hex() });
  }
  const linkOf = (each) => each?.user.slice(0, each.user.lastIndexOf('-'));
  const isSameLink = source && linkOf(source) === linkOf(server.source);
  Object.assign(server, { source, replicaOf: source && `server:${source.port}` });
  if (isSameLink) return;
  Object.assign(server, { link: undefined, blocked: [], waiting: [] });
  if (!source) return;
  server.copiesRestartedPrimary = false;
  keepConnected(world, server, linkOf(source), world.serverAt(`redis://server:${source.port}`).runId);
}

function keepConnected(world, replica, id, firstRunId) {
  const { source } = replica;
  if (!source?.user.startsWith(id)) return;
  const primary = world.serverAt(`redis://server:${source.port}`);
  const mayConnect = primary.up && !primary.replicaOf && primary.users.get(source.user)?.active;
  if (replica.link?.isOpen) propagate(primary);
  else if (mayConnect && replica.replicationCutUntil <= world.loop.time) {
    replica.copiesRestartedPrimary = primary.runId !== firstRunId && primary.diedJustAfterSave(replica);
    replica.link = new Link(world, primary, replica);
    primary.links.push(replica.link);
    replica.link.send();
  }
  world.loop.after(replica.link?.isOpen ? PING_MS : RECONNECT_MS, () => keepConnected(world, replica, id, firstRunId));
}

/** The replication part of a server's INFO. */
export const replicationOf = ({ replicationId, offset, promotedAt, link, links, loop }) => ({
  id: replicationId,
  offset,
  promotedAt,
  isConnected: Boolean(link?.isSynced && link.isOpen),
  acknowledging: links.filter((each) => each.isOpen && each.acknowledged > 0 && loop.time - each.heardAt < 2 * PING_MS)
    .length,
});
