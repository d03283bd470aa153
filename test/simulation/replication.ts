// Replication between model servers. The stream carries whole states, in order, each with its offset.

const RECONNECT_MS = 100;
const PING_MS = 500;

/** A replica's connection to its primary. Its login counts only as it opens. */
class Link {
  acknowledged = 0;
  #lastArrival = 0;

  constructor(world, primary, replica) {
    Object.assign(this, { world, primary, replica, user: replica.login });
    this.account = primary.users.get(this.user);
    this.generations = primary.generation + replica.generation;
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
    const state = { ...primary.data(), offset: primary.offset, replicationId: primary.replicationId };
    const delay = () => Math.max(replica.replicationCutUntil, loop.time + world.latency());
    loop.at((this.#lastArrival = Math.max(this.#lastArrival, delay() + replica.lagMs)), () => {
      if (!this.isOpen) return;
      const isFullSync = replica.replicationId !== state.replicationId;
      world.invariants.writes.overwrites(replica, state.values);
      Object.assign(replica, state);
      if (isFullSync) {
        loop.trace?.(`${replica.url} has copied ${primary.url}`);
        replica.promotionId = '';
        // Unless it loads straight from the socket, a replica keeps the snapshot that it was sent.
        if (loop.chance(0.5)) replica.save();
      }
      this.isSynced = true;
      loop.at(delay(), () => {
        if (!this.isOpen) return;
        this.acknowledged = Math.max(this.acknowledged, state.offset);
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

const linkOf = (user) => /-replica-(\w+)-/.exec(user)?.[1];

/** REPLICAOF. Without a source the server stops, and keeps its data. */
export function replicate(world, server, source) {
  const { loop } = world;
  loop.trace?.(`${server.url} replicates ${source?.port ?? 'no one'} at offset ${server.offset}`);
  if (!source && server.replicaOf) {
    Object.assign(server, { promotionId: server.replicationId, promotedAt: server.offset, replicationId: loop.hex() });
  }
  const isSameLink = source && source.port === server.source?.port && linkOf(source.user) === linkOf(server.login);
  if (source) server.login = source.user;
  if (isSameLink) return;
  Object.assign(server, { source, replicaOf: source && `server:${source.port}` });
  Object.assign(server, { link: undefined, blocked: [], waiting: [] });
  if (source) keepConnected(world, server, source);
}

/** A replica tries to connect for as long as it is one, with whatever login it has then. */
function keepConnected(world, replica, source) {
  if (replica.source !== source) return;
  const primary = world.serverAt(`redis://server:${source.port}`);
  const mayConnect = primary.up && !primary.isLoading && !primary.replicaOf && primary.users.get(replica.login)?.active;
  if (replica.link?.isOpen) propagate(primary);
  else if (mayConnect && !replica.isLoading && replica.replicationCutUntil <= world.loop.time) {
    replica.link = new Link(world, primary, replica);
    primary.links.push(replica.link);
    replica.link.send();
  }
  world.loop.after(replica.link?.isOpen ? PING_MS : RECONNECT_MS, () => keepConnected(world, replica, source));
}

/** The replication part of a server's INFO. */
export const replicationOf = ({ replicationId, offset, promotedAt, link, links }) => ({
  id: replicationId,
  offset,
  promotedAt,
  isConnected: Boolean(link?.isSynced && link.isOpen),
  isCopying: Boolean(link?.isOpen && !link.isSynced),
  acknowledged: links.filter((each) => each.isOpen && each.isSynced).map(({ acknowledged }) => acknowledged),
});
