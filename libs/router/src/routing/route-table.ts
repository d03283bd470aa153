import { SLOT_COUNT } from '@slotwise/placement';
import { MANY_SLOTS, SOLE_OWNER } from '../connections/call.ts';
import { identityOf } from '../connections/node-connections.ts';
import type { Topology } from '../topology.ts';
import type { SharedConnection } from './shared-connection.ts';

const NO_ROUTE = 0;

/** Says which connection takes each slot's calls. A slot gets another connection only once its last one is idle. */
export class RouteTable {
  /** Each slot's index in `#routed`. Small numbers stay in the CPU's cache better than references would. */
  readonly #routes = new Uint16Array(MANY_SLOTS + 1);
  /** The connections in the order of the map's nodes, after NO_ROUTE. */
  #routed: (SharedConnection | undefined)[] = [undefined];
  /** The connection that each slot was last routed to. */
  readonly #last = new Array<SharedConnection | undefined>(SLOT_COUNT).fill(undefined);
  readonly #slotPauses = new Map<number, number>();
  #pauses = 0;
  /**
   * Present after the key mapping has changed. A refused call may come back from one of these fenced connections with
   * any slot, so no route opens until they are idle.
   */
  #fenced: SharedConnection[] | undefined;

  /** The connection that takes a slot's calls right now. */
  connectionOf(slot: number): SharedConnection | undefined {
    const connection = this.#routed[this.#routes[slot]!];
    return connection !== undefined && connection.isUsable ? connection : undefined;
  }

  anyConnection(): SharedConnection | undefined {
    return this.#routed.find((each) => each?.isUsable);
  }

  /** Groups the indexes of `slots` by connection. Those that must wait are grouped by their owner, and have none. */
  group(slots: number[], { owners }: Topology): [SharedConnection | undefined, number[]][] {
    const routed = this.#routed;
    const groups: ([SharedConnection | undefined, number[]] | undefined)[] = [];
    for (let place = 0; place < slots.length; place++) {
      const route = this.#routes[slots[place]!]!;
      const target = routed[route]?.isUsable ? route : routed.length + owners[slots[place]!]!;
      (groups[target] ??= [routed[target], []])[1].push(place);
    }
    return groups.filter((group) => group !== undefined);
  }

  /** Closes the route of one slot, or of every slot, until the first `rebuild` after a matching `resume`. */
  pause(slot?: number): void {
    if (slot !== undefined) {
      this.#slotPauses.set(slot, (this.#slotPauses.get(slot) ?? 0) + 1);
      this.#routes[slot] = this.#routes[SOLE_OWNER] = NO_ROUTE;
    } else if (this.#pauses++ === 0) this.#routes.fill(NO_ROUTE);
  }

  resume(slot?: number): void {
    if (slot === undefined) return void this.#pauses--;
    const left = this.#slotPauses.get(slot)! - 1;
    if (left > 0) this.#slotPauses.set(slot, left);
    else this.#slotPauses.delete(slot);
  }

  /** Has later routes wait for the connections that have carried calls, and whose user or server this map does not name. */
  awaitFenced({ map }: Topology): void {
    const current = new Set(map.nodes.map(identityOf));
    this.#fenced = [...new Set(this.#last)].filter(
      (each): each is SharedConnection => !!each && !current.has(identityOf(each.node)),
    );
  }

  /**
   * Takes the usable connections in the order of the map's nodes, and the database's slot if it is whole. Returns the
   * connections that are still in use, and that a slot which has left them is waiting for.
   */
  rebuild(topology: Topology, connections: (SharedConnection | undefined)[], onlySlot?: number): Set<SharedConnection> {
    const { owners, frozen } = topology;
    this.#routed = [undefined, ...connections];
    const formerOwners = new Set<SharedConnection>();
    // A call that waits for a lookup holds only its former slot, so it is waited for too.
    if (this.#slotPauses.size === 0 && this.#fenced?.every(({ isIdle }) => isIdle)) this.#fenced = undefined;
    for (let slot = 0; slot < SLOT_COUNT && this.#pauses === 0 && !this.#fenced; slot++) {
      let connection = frozen[slot] ? undefined : connections[owners[slot]!];
      const last = this.#last[slot];
      if (connection !== undefined && connection !== last) {
        if (last === undefined || last.isIdle) this.#last[slot] = connection;
        else {
          connection = undefined;
          if (last.isUsable) formerOwners.add(last);
        }
      }
      this.#routes[slot] = connection === undefined ? NO_ROUTE : owners[slot]! + 1;
    }
    for (const slot of this.#slotPauses.keys()) this.#routes[slot] = NO_ROUTE;
    const needed = onlySlot === undefined ? this.#routes.subarray(0, SLOT_COUNT) : [this.#routes[onlySlot]!];
    const hasSoleOwner = onlySlot !== undefined || topology.hasSoleOwner;
    this.#routes[SOLE_OWNER] = hasSoleOwner && !needed.includes(NO_ROUTE) ? needed[0]! : NO_ROUTE;
    return formerOwners;
  }
}
