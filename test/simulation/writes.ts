import { KEY_COUNT } from './keys.ts';

/**
 * Follows every write, and judges each one that goes missing. A loss is excused only if none of its node's servers still
 * had the write in memory or on disk, or if an operator gave it up. Each excuse is counted under its name.
 */
export class Writes {
  /** For each key, its last acknowledged value and then those written since. Values rise with each write. */
  #lines = Array.from({ length: KEY_COUNT }, () => [0]);
  /** For each key whose server has failed or been replaced, and that is yet to serve again, what is known of the cause. */
  #disturbed = new Array(KEY_COUNT);
  /** The writes that went missing before they were acknowledged, each with the excuse that its loss would have. */
  #undone = new Map();
  /** For each key whose data an operator has replaced with older data, the last write until then. */
  #givenUpThrough = new Map();
  /** For each key that an operator's promotion has disturbed, the processes that the coordinator could choose from. */
  #choices = new Map();
  #count = 0;

  constructor(world, violate) {
    Object.assign(this, { world, violate });
  }

  #serversOf(key) {
    const { world } = this;
    const { primary, replicas = [] } = world.record.nodes.find(({ id }) => id === world.map.owners[key].id);
    return [primary, ...replicas].map(({ url }) => world.serverAt(url));
  }

  /** Whether a server's memory or disk has a write to the key, or one that replaced it. */
  #has({ values }, key, write) {
    return values[key] >= write && this.#lines[key].includes(values[key]);
  }

  #keeps(server, key, write) {
    return (server.up && this.#has(server, key, write)) || this.#has(server.disk, key, write);
  }

  /** `cause` is `operator`, `promotion` or `failure`. The first is kept until the key serves again. */
  disturb(key, cause, choices = []) {
    if (cause === 'operator') {
      this.#givenUpThrough.set(key, this.#count);
      this.#choices.set(key, choices);
    } else this.#choices.delete(key);
    if (this.#disturbed[key] !== 'operator') this.#disturbed[key] = cause;
  }

  /** A write on the key's owner. */
  write(server, key) {
    this.compare(server, key);
    this.#lines[key].push(++this.#count);
    return this.#count;
  }

  /** A write on a former primary, which no other server will get. It may be acknowledged only with an excuse. */
  writeInVain(excuse) {
    this.#undone.set(++this.#count, excuse);
    return this.#count;
  }

  acknowledged(key, value) {
    const line = this.#lines[key];
    if (!this.#undone.has(value)) return void line.splice(0, Math.max(0, line.indexOf(value)));
    this.#lose(this.#undone.get(value), `The write of ${value} to key ${key} was undone, and then acknowledged.`);
  }

  /** Compares what a key's owner serves with what was written. */
  compare(server, key) {
    const [line, cause, value] = [this.#lines[key], this.#disturbed[key], server.values[key]];
    if (!server.hasUnnoticedLoss) this.#disturbed[key] = undefined;
    if (value === line.at(-1)) return;
    const detail = `Key ${key} holds ${value} on ${server.url}, and ${line[0]} was acknowledged.`;
    if (!cause) return this.violate('lost-write', `${detail} The last write was ${line.at(-1)}.`);
    const [acknowledged, ...later] = line;
    if (value < acknowledged) this.#lose(this.#excuse(key, acknowledged, value, cause), detail);
    // A write that was never acknowledged may be undone, and one that was undone may come back if all later ones are lost.
    for (const write of later) if (write > value) this.#undone.set(write, this.#excuse(key, write, value, cause));
    this.#lines[key] = line.includes(value) ? line.filter((each) => each <= value) : [value];
  }

  /** The choice of an operator's that gives writes up, if there is one. */
  #choice(cause) {
    if (this.world.purpose === 'cache') return 'in a cache';
    if (cause === 'operator') return 'given up by an operator';
    if (cause === 'promotion' && this.world.acknowledge === 'primary') return 'acknowledged by the primary alone';
  }

  #excuse(key, write, value, cause) {
    // A cache may miss a key, but shows an older value only after a failover to a replica that lagged.
    if (this.world.purpose === 'cache' && cause === 'failure' && value !== 0) return undefined;
    // An operator who names no server gives up only what the silent ones have.
    if (cause === 'operator' && this.#choices.get(key)?.some((each) => this.#has(each, key, write))) return undefined;
    const isGone = !this.#serversOf(key).some((server) => this.#keeps(server, key, write));
    return this.#choice(cause) ?? (isGone ? 'on no server of the node' : undefined);
  }

  #lose(excuse, detail) {
    if (excuse) this.world.count(`excused: ${excuse}`);
    else this.violate('lost-write', detail);
  }

  /** Called before a replica takes on its primary's values. */
  overwrites(replica, values) {
    for (let key = 0; key < KEY_COUNT; key++) {
      const [acknowledged] = this.#lines[key];
      if (values[key] >= acknowledged || !this.#lines[key].includes(replica.values[key])) continue;
      const servers = this.#serversOf(key);
      if (!servers.includes(replica) || this.#choice(this.#disturbed[key])) continue;
      if (servers.some((server) => server !== replica && this.#keeps(server, key, acknowledged))) continue;
      this.violate(
        'last-copy-deleted',
        `${replica.url} had the only ${acknowledged} of key ${key}, and copied ${values[key]}.`,
      );
    }
  }

  /** Called when the coordinator deletes a stray key, having just heard `ownerValue` from the key's owner. */
  deletesStray(server, key, value, ownerValue) {
    if (this.world.purpose === 'cache' || value <= Math.max(ownerValue ?? 0, 0)) return;
    if (value <= this.#givenUpThrough.get(key)) return this.world.count('excused: given up by an operator');
    this.violate('last-copy-deleted', `Key ${key} had ${value} on ${server.url}, and its owner only ${ownerValue}.`);
  }
}
