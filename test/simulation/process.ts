import { SlotwiseError } from '@slotwise/protocol';

const SILENCE_TIMEOUT_MS = 1000;

/** One run of a coordinator's process. Once it has crashed it hears nothing, though what it sent may still arrive. */
export class Process {
  alive = true;
  pausedUntil = 0;

  constructor(world) {
    const { loop } = (this.world = world);
    this.runtime = {
      now: () => loop.now,
      elapsed: () => loop.time,
      setTimer: (ms, run) => this.at(loop.time + ms, run),
      randomHex: () => loop.hex(),
      randomId: () => loop.hex(),
    };
  }

  /** Runs something inside the process at that time, or once it is no longer paused. Gives a function that cancels it. */
  at(time, run) {
    const { loop } = this.world;
    const attempt = () => {
      if (!this.alive) return false;
      if (loop.time < this.pausedUntil) return void (event = loop.at(this.pausedUntil, attempt));
      run();
      return true;
    };
    let event = loop.at(time, attempt);
    return () => void (event.run = undefined);
  }
}

/** A connection from a coordinator to a server. Requests and replies keep their order, and it never reconnects. */
export class Connection {
  open = true;
  #lastArrival = 0;
  #lastReply = 0;

  /** With a `user`, deleting that user closes it. */
  constructor(process, server, node, user) {
    Object.assign(this, { process, server, node, user, generation: server.generation });
  }

  /** Runs `command` on the server, and gives its result. One that timed out here may still run there, much later. */
  send(command) {
    const { process, server } = this;
    const { world } = process;
    const { loop } = world;
    return new Promise((resolve, reject) => {
      const fail = () => {
        this.open = false;
        reject(new SlotwiseError('node-unreachable', `Node ${this.node} cannot be reached.`));
      };
      if (!this.open) return fail();
      const giveUpAt = loop.time + SILENCE_TIMEOUT_MS;
      const arrival = Math.max(this.#lastArrival, server.cutOffUntil, loop.time + world.latency());
      this.#lastArrival = arrival;
      if (arrival > giveUpAt) process.at(giveUpAt, fail);
      loop.at(arrival, () => {
        const isServed =
          server.up && server.generation === this.generation && (!this.user || server.users.has(this.user));
        const result = isServed ? command(server) : undefined;
        if (arrival > giveUpAt) return;
        const back = (this.#lastReply = Math.max(this.#lastReply, server.cutOffUntil, loop.time + world.latency()));
        if (back > giveUpAt) process.at(giveUpAt, fail);
        else process.at(back, isServed ? () => (this.open ? resolve(result) : fail()) : fail);
      });
    });
  }
}

/** The controller's port to the model servers and their Sentinels. */
export function serversPort(process) {
  const { world } = process;
  const connections = new Map();
  const connectionTo = ({ id, url }) => {
    const key = id + url;
    if (!connections.get(key)?.open) connections.set(key, new Connection(process, world.serverAt(url), id));
    return connections.get(key);
  };
  return {
    async connect(address) {
      const connection = connectionTo(address);
      return {
        readVitals: () => connection.send((server) => server.vitals()),
        observe: () => connection.send((server) => server.observe()),
        async apply(effects) {
          const hasBlocked = await connection.send((server) => {
            for (const effect of effects) {
              world.loop.trace?.(
                `${server.url} applies ${effect.type} ${effect.user ?? effect.users ?? effect.version}`,
              );
              server.apply(effect, address.id, (text) => world.parseMap(text));
            }
            return server.blocked.length > 0;
          });
          const retired = effects.flatMap(({ type, users }) => (type === 'retire-users' ? users : []));
          if (hasBlocked && retired.length > 0) await connection.send((server) => server.unblock(retired));
        },
      };
    },
    listenToSentinels() {},
    askSentinels: ({ id }) =>
      new Promise((resolve) => {
        const answer = { id, ...world.sentinels.get(id), failingOver: false };
        process.at(world.loop.time + world.latency(), () => resolve(answer));
      }),
  };
}
