import { SLOT_COUNT } from './slot-count.ts';

/**
 * Follows every write, and judges each one that goes missing. A loss is excused only if none of its node's servers still
 * had the write in memory or on disk, or if an operator gave it up. Each excuse is counted under its name.
 */
export class Writes {
  /** For each slot, its last acknowledged value and then those written since. Values rise with each write. */
  #lines = Array.from({ length: SLOT_COUNT }, () => [0]);
  /** For each slot whose server has failed or been replaced, and that is yet to serve again, what is known of the cause. */
  #disturbed = new Array(SLOT_COUNT);
  /** The writes that went missing before they were acknowledged, each with the excuse that its loss would have. */
  #undone = new Map();
  /** For each slot whose data an operator has replaced with older data, the last write until then. */
  #givenUpThrough = new Map();
  /** For each slot that an operator's promotion has disturbed, the processes that the coordinator could choose from. */
  #choices = new Map();
  #count = 0;

  constructor(world, violate) {
    Object.assign(this, { world, violate });
  }

  #serversOf(slot) {
    const { world } = this;
    const { primary, replicas = [] } = world.record.nodes.find(({ id }) => id === world.map.owners[slot].id);
    return [primary, ...replicas].map(({ url }) => world.serverAt(url));
  }

  /** Whether a server's memory or disk has a write to the slot, or one that replaced it. */
  #has({ values }, slot, write) {
    return values[slot] >= write && this.#lines[slot].includes(values[slot]);
  }

  #keeps(server, slot, write) {
    return (server.up && this.#has(server, slot, write)) || this.#has(server.disk, slot, write);
  }

  /** `cause` is `operator`, `promotion` or `failure`. The first is kept until the slot serves again. */
  disturb(slot, cause, choices = []) {
    if (cause === 'operator') {
      this.#givenUpThrough.set(slot, this.#count);
      this.#choices.set(slot, choices);
    } else this.#choices.delete(slot);
    if (this.#disturbed[slot] !== 'operator') this.#disturbed[slot] = cause;
  }

  /** A write on the slot's owner. */
  write(server, slot) {
    this.compare(server, slot);
    this.#lines[slot].push(++this.#count);
    return this.#count;
  }

  /** A write on a former primary, which no other server will get. It may be acknowledged only with an excuse. */
  writeInVain(excuse) {
    this.#undone.set(++this.#count, excuse);
    return this.#count;
  }

  acknowledged(slot, value) {
    const line = this.#lines[slot];
    if (!this.#undone.has(value)) return void line.splice(0, Math.max(0, line.indexOf(value)));
    this.#lose(this.#undone.get(value), `The write of ${value} to slot ${slot} was undone, and then acknowledged.`);
  }

  /** Compares what a slot's owner serves with what was written. */
  compare(server, slot) {
    const [line, cause, value] = [this.#lines[slot], this.#disturbed[slot], server.values[slot]];
    if (!server.hasUnnoticedLoss) this.#disturbed[slot] = undefined;
    if (value === line.at(-1)) return;
    const detail = `Slot ${slot} holds ${value} on ${server.url}, and ${line[0]} was acknowledged.`;
    if (!cause) return this.violate('lost-write', `${detail} The last write was ${line.at(-1)}.`);
    const [acknowledged, ...later] = line;
    if (value < acknowledged) this.#lose(this.#excuse(slot, acknowledged, value, cause), detail);
    // A write that was never acknowledged may be undone, and one that was undone may come back if all later ones are lost.
    for (const write of later) if (write > value) this.#undone.set(write, this.#excuse(slot, write, value, cause));
    this.#lines[slot] = line.includes(value) ? line.filter((each) => each <= value) : [value];
  }

  /** The choice of an operator's that gives writes up, if there is one. */
  #choice(cause) {
    if (this.world.purpose === 'cache') return 'in a cache';
    if (cause === 'operator') return 'given up by an operator';
    if (cause === 'promotion' && this.world.acknowledge === 'primary') return 'acknowledged by the primary alone';
  }

  #excuse(slot, write, value, cause) {
    // A cache may miss a key, but shows an older value only after a failover to a replica that lagged.
    if (this.world.purpose === 'cache' && cause === 'failure' && value !== 0) return undefined;
    // An operator who names no server gives up only what the silent ones have.
    if (cause === 'operator' && this.#choices.get(slot)?.some((each) => this.#has(each, slot, write))) return undefined;
    const isGone = !this.#serversOf(slot).some((server) => this.#keeps(server, slot, write));
    return this.#choice(cause) ?? (isGone ? 'on no server of the node' : undefined);
  }

  #lose(excuse, detail) {
    if (excuse) this.world.count(`excused: ${excuse}`);
    else this.violate('lost-write', detail);
  }

  /** Called before a replica takes on its primary's values. */
  overwrites(replica, values) {
    for (let slot = 0; slot < SLOT_COUNT; slot++) {
      const [acknowledged] = this.#lines[slot];
      if (values[slot] >= acknowledged || !this.#lines[slot].includes(replica.values[slot])) continue;
      const servers = this.#serversOf(slot);
      if (!servers.includes(replica) || this.#choice(this.#disturbed[slot])) continue;
      if (servers.some((server) => server !== replica && this.#keeps(server, slot, acknowledged))) continue;
      this.violate(
        'last-copy-deleted',
        `${replica.url} had the only ${acknowledged} of slot ${slot}, and copied ${values[slot]}.`,
      );
    }
  }

  /** Called when the coordinator deletes a stray key, having just heard `ownerValue` from the slot's owner. */
  deletesStray(server, slot, value, ownerValue) {
    if (this.world.purpose === 'cache' || value <= Math.max(ownerValue ?? 0, 0)) return;
    if (value <= this.#givenUpThrough.get(slot)) return this.world.count('excused: given up by an operator');
    this.violate('last-copy-deleted', `Slot ${slot} had ${value} on ${server.url}, and its owner only ${ownerValue}.`);
  }
}
