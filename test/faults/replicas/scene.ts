import { until } from '../../harness/until.ts';
import { diceOf } from '../dice.ts';
import { now } from '../traffic/journal.ts';
import { slotOf, TAGS } from '../traffic/keys.ts';
import { cutPower, readDisk } from './disks.ts';

export const POLL_MS = 100;
/** A node that is not where it should be after this long is stuck. */
export const STUCK_MS = 40_000;
/** The guarantees let a client that is cut off with a former primary read from it for this long. */
export const CUT_OFF_READS_MS = 5000;

/** One fault on one node: the servers as it found them, the means to strike them, and what the checker must know of it. */
export class Scene {
  /** When the primary last could have had a write confirmed, if the fault knows that. */
  partedAt = undefined;
  /** The fault found nothing to strike. */
  missed = false;
  #from;
  #diedAt;
  #replacedAt;
  #crash;
  #copies = new Map();

  /**
   * `cutOff` is the set of clients that hear no coordinator in this round. After a crash the servers return `gapMs` apart,
   * and `order` lists their places in `servers`.
   */
  constructor({ rig, epoch, cutOff }, { node: id, order, gapMs = 0 }) {
    const dice = diceOf(`${rig.seed} ${epoch.number} ${id}`);
    const servers = rig.serversOf(id);
    const [primary, ...replicas] = servers;
    Object.assign(this, { rig, epoch, cutOff, dice, id, servers, primary, replicas, replica: replicas[0], gapMs });
    this.order = order?.map((place) => servers[place]) ?? servers;
  }

  /** Runs the `strike` of a fault. */
  play({ strike }, coordinators) {
    this.#from = now();
    return strike(this, coordinators);
  }

  async view() {
    const { nodes } = await this.rig.api.getCluster({ name: this.rig.cluster.name });
    return nodes.find(({ id }) => id === this.id);
  }

  #until(what, probe) {
    return until(`${what} on ${this.id}`, probe, { everyMs: POLL_MS, timeoutMs: STUCK_MS });
  }

  async isReplaced() {
    const { nodes } = await this.rig.cluster.map();
    const { port, runId } = nodes.find(({ id }) => id === this.id);
    return Boolean(runId) && port !== this.primary.advertisedPort;
  }

  /** Waits until the map names another server, and every client that can hear of that has had its turn to. */
  async untilReplaced() {
    await this.#until('a failover', () => this.isReplaced());
    await Promise.all(this.rig.clients.map((client) => client.notice()));
    this.#replacedAt = now();
  }

  untilGivenUp(replica) {
    const isGivenUp = ({ address, state }) => address === replica.address && state !== 'in-sync';
    return this.#until('a replica to be given up', async () => (await this.view()).replicas.some(isGivenUp));
  }

  async kill(server) {
    if (server === this.primary) this.#from = now();
    await cutPower(server, this.dice);
    if (server === this.primary) this.#diedAt = now();
  }

  /**
   * Kills the primary and other `victims` at once, and notes what every server of the node still has. The coordinator
   * is kept from the survivors meanwhile, so that it cannot change what they have, and until `meanwhile` has run.
   */
  async crash(victims, meanwhile) {
    const survivors = this.servers.filter((server) => !victims.includes(server));
    const heals = survivors.map(({ control }) => control.partition());
    await Promise.all(victims.map((server) => this.kill(server)));
    await Promise.all(this.rig.clients.map((client) => client.notice()));
    const read = (redis) => this.epoch.copyOn(redis, TAGS);
    for (const server of victims) this.#copies.set(server, await readDisk(server, this.rig.db, read));
    for (const server of survivors) {
      server.signal('SIGCONT');
      const hasAllOfIt = async () => !/master_link_status:up/.test(await server.admin.info('replication'));
      await this.#until("a replica to read the end of its primary's stream", hasAllOfIt);
      this.#copies.set(server, await read(this.rig.adminOf(server)));
    }
    this.#crash = { at: now(), copies: [...this.#copies.values()] };
    await meanwhile?.();
    for (const heal of heals) heal();
  }

  /** Does what an operator does who will not wait for the servers that are down. A new leader refuses that at first. */
  giveUpTheRest() {
    const absent = this.servers.filter(({ running }) => !running);
    return this.#until('a promotion to be accepted', async () => {
      // A coordinator that goes on by itself has nobody's leave to lose anything.
      if (await this.isReplaced()) return true;
      await this.rig.api.promote({ name: this.rig.cluster.name, id: this.id, body: { acceptLoss: true } });
      return (this.#crash.givenUp = absent.map((server) => this.#copies.get(server)));
    });
  }

  /** What `checkIncidents` needs, once the node is whole again. It gets the fault, and the owners of slots before and after. */
  incident({ losesPrimary, mayFailOver, partsClients }, tables) {
    const owns = (key) => (table) => table[slotOf(key)] === this.id;
    const [from, endedAt] = [this.#from, now()];
    const isLost = losesPrimary || (mayFailOver && this.rig.serversOf(this.id)[0] !== this.primary);
    const to = this.#diedAt ?? this.#replacedAt ?? endedAt;
    const cutOffUntil = (call) =>
      [...this.cutOff].some((client) => client.made(call)) ? (this.partedAt ?? to) + 1000 * CUT_OFF_READS_MS : to;
    return {
      mayFail: ({ error, start, end }) =>
        (isLost || partsClients) &&
        error.node === this.id &&
        end >= from &&
        start <= endedAt &&
        end - start < 1000 * STUCK_MS,
      loss: isLost
        ? { concerns: (key) => tables.some(owns(key)), from, to, cutOffUntil: this.#diedAt ? undefined : cutOffUntil }
        : undefined,
      // A key that moves has copies on another node too, so no loss of one is excused.
      crash: this.#crash && { ...this.#crash, concerns: (key) => tables.every(owns(key)) },
    };
  }
}
