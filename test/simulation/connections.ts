import { SlotwiseError } from '@slotwise/protocol';
import { replicationOf } from './replication.ts';

const SILENCE_TIMEOUT_MS = 1000;

/** A connection from a coordinator to a server. Requests and replies keep their order, and it never reconnects. */
export class Connection {
  open = true;
  #lastArrival = 0;
  #lastReply = 0;

  /** With a `user`, deleting that user closes it. */
  constructor(process, server, node, user) {
    Object.assign(this, { process, server, node, generation: server.generation });
    if (user) this.signInAs(user);
  }

  /** A user that is deleted and made again is another one. */
  signInAs(user) {
    Object.assign(this, { user, account: this.server.users.get(user) ?? {} });
  }

  /** Runs `command` on the server, and gives its result. One that timed out here may still run there, much later. */
  send(command, heldUpMs = 0) {
    const { process, server } = this;
    const { world } = process;
    const { loop } = world;
    return new Promise((resolve, reject) => {
      const fail = () => {
        this.open = false;
        reject(new SlotwiseError('node-unreachable', `Node ${this.node} cannot be reached.`));
      };
      const settle = (result) => (result instanceof Error ? reject(result) : resolve(result));
      if (!this.open) return fail();
      const giveUpAt = loop.time + SILENCE_TIMEOUT_MS;
      const arrival = Math.max(this.#lastArrival, server.cutOffUntil, loop.time + world.latency() + heldUpMs);
      this.#lastArrival = arrival;
      if (arrival > giveUpAt) process.at(giveUpAt, fail);
      loop.at(arrival, () => {
        const isServed =
          server.up &&
          server.generation === this.generation &&
          (!this.user || server.users.get(this.user) === this.account);
        const result = isServed ? command(server) : undefined;
        if (arrival > giveUpAt) return;
        const isInFreeze = world.onAnswerInFreeze && world.map.frozenMask && this.user?.includes('-worker-');
        const latency = world.latency() + (isInFreeze ? world.onAnswerInFreeze(server) : 0);
        const back = (this.#lastReply = Math.max(this.#lastReply, server.cutOffUntil, loop.time + latency));
        if (back > giveUpAt) process.at(giveUpAt, fail);
        else process.at(back, isServed ? () => (this.open ? settle(result) : fail()) : fail);
      });
    });
  }
}

function sessionOn(connection, term) {
  const { process, node } = connection;
  const { world } = process;
  function apply(server, effect) {
    world.loop.trace?.(`${server.url} applies ${effect.type} ${effect.user ?? effect.users ?? effect.version}`);
    if (!effect.user?.includes('-term-')) world.invariants.changesInTerm(server, term, effect.type !== 'delete-users');
    if (effect.type === 'sign-out') server.users.delete(connection.user);
    const result = effect.type !== 'sign-out' && server.apply(effect, node, (text) => world.parseMap(text));
    if (effect.type === 'create-data-user') world.invariants.checkOneOwner();
    return result;
  }
  return {
    readReplication: () => connection.send(replicationOf),
    readReplicaSettings: () => connection.send(({ login }) => ({ user: login, priority: 100 })),
    readVitals: () => connection.send((server) => server.vitals()),
    observe: () => connection.send((server) => server.observe()),
    readUse: () => Promise.reject(new Error('The seal is not modelled.')),
    signInAs: (user) =>
      connection.send((server) => {
        if (!server.users.has(user)) server.users.set(user, { active: true, passwords: [] });
        server.users.get(user).process = process;
        connection.signInAs(user);
      }),
    readActiveUsers: () =>
      connection.send(({ users }) => [...users.keys()].filter((name) => users.get(name).process?.alive)),
    async apply(effects) {
      const retired = effects.filter(({ type }) => type === 'retire-users').flatMap(({ users }) => users);
      const { hasBlocked, users } = await connection.send((server) => {
        const refusal = effects.map((effect) => apply(server, effect)).find((result) => result instanceof Error);
        if (refusal) return refusal;
        return { hasBlocked: server.blocked.length > 0, users: retired.length > 0 ? server.listUsers() : undefined };
      }, world.holdUpOf(effects));
      if (effects.some(({ type }) => type === 'sign-out')) connection.open = false;
      if (hasBlocked && retired.length > 0) await connection.send((server) => server.unblock(retired));
      return users;
    },
  };
}

/** The port of one term's controller to the model servers and their Sentinels. */
export function serversPort(process, term) {
  const { world } = process;
  const opened = new Map();
  return {
    async connect({ id, url }) {
      const byNode = opened.get(url) ?? opened.set(url, new Map()).get(url);
      if (!byNode.get(id)?.connection.open) {
        const connection = new Connection(process, world.serverAt(url), id);
        byNode.set(id, { connection, session: sessionOn(connection, term) });
      }
      return byNode.get(id).session;
    },
    probePort: ({ url }) =>
      new Promise((resolve) => {
        const server = world.serverAt(url);
        const isCutOff = server.cutOffUntil > world.loop.time;
        const state = isCutOff ? 'unanswered' : server.up ? 'accepts' : 'refuses';
        process.at(world.loop.time + (isCutOff ? SILENCE_TIMEOUT_MS : world.latency()), () => resolve(state));
      }),
    listenToSentinels() {},
    askSentinels: ({ id }) =>
      new Promise((resolve) => {
        const answer = { id, ...world.sentinels.get(id), failingOver: false };
        process.at(world.loop.time + world.latency(), () => resolve(answer));
      }),
  };
}
