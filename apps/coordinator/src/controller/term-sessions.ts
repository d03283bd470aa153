// A lease cannot stop a paused leader from waking and acting on an old table. ACL users can. On each connection:
//
//   1. With the operator's credentials, only create this term's user, and become it.
//   2. Confirm the term in the database. A late SETUSER or an ACL LOAD can bring back the user of a term that is over.
//   3. Delete the users of lower terms, and then their worker users, which closes their connections.
//   4. Send every change as the term's user.
//
// A former leader that passed step 2 had made its user before its successor's term began, so the successor's step 3
// finds that user. One that comes later fails step 2.
import { databasesOf } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { isOursToClaim, otherTermUsers, rivalUsers } from '../decide/terms.ts';
import { deleteWorkerUsers, deleteUsers } from '../decide/users.ts';
import { NotLeaderError } from '../model/lease.ts';
import type { Cluster } from '../model/records.ts';
import type { Observation, ServerEffect, Servers, ServerSession } from '../model/servers.ts';
import { termUserName, termUserPrefix } from '../model/user-names.ts';
import type { Ports } from './ports.ts';

/** Another coordinator counts as dead once its connection has been idle for this many intervals, even if that stays open. */
const RIVAL_SILENT_INTERVALS = 2;

/** Gives the controller sessions that change a server only in this coordinator's term. */
export class TermSessions {
  /** For each connection, the cluster whose term user it signs in as. `done` resolves after the first three steps. */
  readonly #claims = new WeakMap<ServerSession, { clusterId: string; done: Promise<void> }>();
  readonly #claimedRunIds = new Set<string>();
  /** The worker users that were made in this term, and outlive a connection that breaks. */
  readonly #workerUsers = new Set<string>();

  constructor(private readonly ports: Ports) {}

  /** The ports for the work on one cluster. */
  portsOf(record: () => Cluster): Ports {
    const { servers } = this.ports;
    const wrapped = new WeakMap<ServerSession, { node: string; inTerm: ServerSession }>();
    const connect: Servers['connect'] = async (server) => {
      const session = await servers.connect(server);
      const node = server.id;
      if (wrapped.get(session)?.node !== node)
        wrapped.set(session, { node, inTerm: this.#inTerm(session, node, record) });
      return wrapped.get(session)!.inTerm;
    };
    return { ...this.ports, servers: { ...servers, connect } };
  }

  #inTerm(session: ServerSession, node: string, record: () => Cluster): ServerSession {
    const claimOf = () => {
      const claim = this.#claims.get(session);
      return claim?.clusterId === record().id ? claim.done : undefined;
    };
    const claim = (seen: Observation) => {
      const clusterId = record().id;
      const done = claimOf() ?? this.#claim(session, node, clusterId, seen);
      this.#claims.set(session, { clusterId, done });
      done.catch(() => claimOf() === done && this.#claims.delete(session));
      return done;
    };
    const withoutTermUsers = (seen: Observation) => {
      const prefix = termUserPrefix(record().id);
      return { ...seen, users: seen.users.filter(({ name }) => !name.startsWith(prefix)) };
    };
    const listed = () => databasesOf(record().keyMapping);
    return {
      ...session,
      readVitals: () => session.readVitals(listed()),
      observe: async () => {
        const claimed = claimOf();
        if (claimed) await claimed;
        else {
          // A former leader could still make this first observation untrue.
          const seen = await session.observe(listed());
          if (!isOursToClaim(record(), node, seen)) return withoutTermUsers(seen);
          await claim(seen);
        }
        return withoutTermUsers(await session.observe(listed()));
      },
      apply: async (effects) => {
        if (!claimOf() && effects.every(({ type }) => type === 'sign-out')) return undefined;
        await (claimOf() ?? claim(await session.observe()));
        return this.#apply(session, effects);
      },
    };
  }

  #apply(session: ServerSession, effects: ServerEffect[]): ReturnType<ServerSession['apply']> {
    this.ports.term.ended.throwIfAborted();
    for (const effect of effects) {
      if (effect.type === 'create-worker-user') this.#workerUsers.add(effect.user);
      if (effect.type === 'delete-users') for (const user of effect.users) this.#workerUsers.delete(user);
    }
    return session.apply(effects);
  }

  async #claim(session: ServerSession, node: string, clusterId: string, first: Observation): Promise<void> {
    const { term } = this.ports;
    await this.#assertNoRival(session, node, clusterId, first);
    term.ended.throwIfAborted();
    const { id } = term;
    const user = termUserName(clusterId, id);
    await session.signInAs(user);
    await term.confirm();

    let seen = await session.observe();
    const others = otherTermUsers(seen, clusterId, id).filter(({ name }) => name !== user);
    const highest = Math.max(0, ...others.map(({ number, holder }) => (holder === id.holder ? 0 : number)));
    if (highest >= id.number) {
      // Either this term is over, or the database went back in time and gave its number out again.
      await term.raiseAbove(highest);
      return this.#claim(session, node, clusterId, seen);
    }
    if (others.length > 0) {
      await this.#apply(session, deleteUsers(others));
      // The former leaders could make more worker users until their own were deleted, so the users are listed again.
      seen = await session.observe();
    }
    const deletion = deleteWorkerUsers(seen.users, clusterId, ...this.#workerUsers);
    if (deletion.length > 0) await this.#apply(session, deletion);
    term.ended.throwIfAborted();
    this.#claimedRunIds.add(seen.runId);
  }

  async #assertNoRival(session: ServerSession, node: string, clusterId: string, seen: Observation): Promise<void> {
    const { term, timings } = this.ports;
    const context = {
      term: term.id,
      isDatabaseShared: term.leases.isShared,
      wasClaimed: this.#claimedRunIds.has(seen.runId),
    };
    const suspects = rivalUsers(seen, clusterId, context);
    if (suspects.length === 0) return;
    // The users are most likely our successor's, so the term ends unless the database confirms it.
    await term.confirm().catch(() => term.end(new NotLeaderError()));
    term.ended.throwIfAborted();
    const active = await session.readActiveUsers(RIVAL_SILENT_INTERVALS * timings.intervalMs);
    if (!suspects.some((user) => active.includes(user))) return;
    throw new SlotwiseError(
      'coordinator-conflict',
      `Another coordinator is running node ${node}, with a database of its own, such as a copy of this data folder. ` +
        'Stop one of the two. To run several, give them one PostgreSQL database with --database.',
    );
  }
}
