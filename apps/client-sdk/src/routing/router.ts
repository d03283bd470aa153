import { SLOT_COUNT } from '@slotwise/placement';
import type { MapNode } from '@slotwise/protocol/wire';
import { ANY_NODE, type Argument, ask, type Call, MANY_SLOTS, ONE_NODE } from '../connections/call.ts';
import { failure } from '../connections/failures.ts';
import { Fleet, identityOf } from '../connections/fleet.ts';
import { clock, type Switchboard, type Timed } from '../connections/switchboard.ts';
import { closedError } from '../errors.ts';
import type { Topology } from '../maps/topology.ts';
import { Lane, type LaneOwner } from './lane.ts';
import { WaitingRoom } from './waiting-room.ts';

const NO_ROUTE = 0;

export interface RouterEvents {
  /** Calls have begun to wait, and a newer map may be what they need. */
  onWaiting(): void;
  onOpen(node: MapNode): void;
  onDialFailed(node: MapNode, error: Error): void;
}

/**
 * Sends each call to its slot's owner, or holds it. The order of a slot's calls rests on two rules:
 * - all of its calls that are out are on one lane, and it gets another only once that one has no calls out;
 * - a route opens only in `reroute`, which sends the held calls, oldest first, before any new call can be made.
 */
export class Router implements LaneOwner, Timed {
  redirects = 0;
  readonly lanes: Fleet<Lane>;
  readonly room = new WaitingRoom();
  /** Each slot's place in `#routed`. A quarter of the size of an array of lanes, so more of it stays in the CPU's cache. */
  readonly #routes = new Uint16Array(MANY_SLOTS + 1);
  /** The lanes in the order of the map's nodes, after NO_ROUTE. */
  #routed: (Lane | undefined)[] = [undefined];
  /** The lane that each slot was last routed to. */
  readonly #last = new Array<Lane | undefined>(SLOT_COUNT).fill(undefined);
  /** Dismissed lanes too, until they close. */
  readonly #live = new Set<Lane>();
  readonly #troubles = new Map<string, Error>();
  readonly #slotPauses = new Map<number, number>();
  #pauses = 0;
  /** Time as of the last sweep, which stands still while the application makes a burst of calls. */
  #sweptAt = 0;
  #closed = false;

  constructor(
    private readonly board: Switchboard,
    public topology: Topology,
    private readonly events: RouterEvents,
  ) {
    this.lanes = new Fleet({
      identify: identityOf,
      dial: (node) => {
        const lane = new Lane(board, node, this);
        this.#live.add(lane);
        void lane.closed.then(() => this.#live.delete(lane));
        return lane;
      },
      dismiss: (lane) => lane.dismiss(),
      onOpen: (lane) => {
        this.#troubles.delete(lane.node.id);
        this.reroute();
        events.onOpen(lane.node);
      },
      onDialFailed: (node, error) => {
        this.#troubles.set(node.id, error);
        events.onDialFailed(node, error);
      },
    });
    this.lanes.follow(topology.map.nodes);
    board.timed.add(this);
  }

  get isIdle(): boolean {
    return this.room.size === 0 && [...this.#live].every((lane) => lane.isIdle || !lane.isOpen);
  }

  /** The ids of the nodes whose last dial did not fail, or of all if there is none. */
  get reachable(): string[] {
    const all = this.topology.map.nodes.map(({ id }) => id);
    const sound = all.filter((id) => !this.#troubles.has(id));
    return sound.length > 0 ? sound : all;
  }

  send(call: Call): void {
    const lane = this.#routed[this.#routes[call.slot]!];
    if (lane !== undefined && lane.isUsable) lane.send(call);
    else this.#sendOrHold(call);
  }

  /** Runs a command wherever the slot is, once it can be reached. */
  askSlot<T>(slot: number, words: [string, ...Argument[]], binary = false): Promise<T> {
    return ask<T>(words, (call) => this.send(Object.assign(call, { slot })), binary);
  }

  /** Runs a command on a node, whatever its user is by then. Gives the map by which it was sent as well. */
  async askNode<T>(node: string, words: [string, ...Argument[]], binary = false): Promise<[T, Topology]> {
    const extras = { node, sentBy: this.topology };
    const reply = await ask<T>(words, (call) => this.send(Object.assign(call, { slot: ONE_NODE, extras })), binary);
    return [reply, extras.sentBy];
  }

  /** Writes now what would leave at the end of the turn, for a caller with much to do meanwhile. */
  flush(): void {
    this.board.flush();
  }

  /** The lane that takes a slot's calls right now. */
  laneOf(slot: number): Lane | undefined {
    const lane = this.#routed[this.#routes[slot]!];
    return lane?.isUsable ? lane : undefined;
  }

  #sendOrHold(call: Call): void {
    if (this.#closed) return call.fail(closedError());
    if (call.slot === MANY_SLOTS) return this.#scatter(call);
    let lane: Lane | undefined;
    if (call.slot === ANY_NODE) lane = this.#routed.find((each) => each?.isUsable);
    if (call.slot === ONE_NODE) {
      lane = this.lanes.get(call.extras!.node!);
      if (!lane) return call.fail(failure('node-gone', call, undefined, 'was for a node that has left the cluster'));
      call.extras!.sentBy = this.topology;
    }
    if (lane?.isUsable) lane.send(call);
    else this.#hold(call);
  }

  /** One part for each lane, and one for each node whose keys must wait. Keys of one slot always stay together. */
  #scatter(call: Call): void {
    const spread = call.extras!.spread!;
    const { slots } = spread;
    const routed = this.#routed;
    // Indexed by route, and after those by the owner that is waited for.
    const groups: (number[] | undefined)[] = [];
    for (let place = 0; place < slots.length; place++) {
      const route = this.#routes[slots[place]!]!;
      const target = routed[route]?.isUsable ? route : routed.length + this.topology.owners[slots[place]!]!;
      (groups[target] ??= []).push(place);
    }
    for (const [target, places] of groups.entries()) {
      if (!places) continue;
      const part = places.length === slots.length ? call : spread.part(places);
      part.order = call.order;
      part.since = call.since;
      if (routed[target]) routed[target].send(part);
      else this.#hold(part);
    }
  }

  resend(call: Call, refused: boolean): void {
    if (refused) this.redirects++;
    // It was admitted once, so a full queue must not turn it away.
    call.since ||= clock();
    this.send(call);
  }

  #nodeOf(call: Call): MapNode {
    const [slot = 0] = call.slots;
    return (call.slot === ONE_NODE && this.topology.node(call.extras!.node!)) || this.topology.ownerOf(slot);
  }

  #hold(call: Call): void {
    const node = this.#nodeOf(call);
    const limit = this.board.settings.maxQueuedCommands;
    if (call.since === 0 && this.room.isFull(node.id, limit, this.#sweptAt)) {
      const what = `was not sent: ${limit} calls (maxQueuedCommands) are waiting because ${this.#obstacle(call, node)}`;
      return call.fail(failure('queue-full', call, node, what));
    }
    this.room.add(call, node.id, clock());
    if (this.room.size === 1) this.events.onWaiting();
  }

  #obstacle(call: Call, node: MapNode): string {
    if (call.slots.some((slot) => this.topology.frozen[slot])) return 'a migration has frozen the slot';
    const trouble = this.#troubles.get(node.id) ?? this.lanes.get(node.id)?.cause;
    return trouble ? `the node cannot be used: ${trouble.message}` : 'the node is not answering';
  }

  follow(topology: Topology): void {
    this.topology = topology;
    for (const id of this.#troubles.keys()) if (!topology.node(id)) this.#troubles.delete(id);
    // Dismissed lanes give calls back at once, and those must not travel by the old routes.
    this.pause();
    this.lanes.follow(topology.map.nodes);
    this.resume();
    this.reroute();
  }

  /** Holds the calls for one slot, or for every slot, until the first `reroute` after a matching `resume`. */
  pause(slot?: number): void {
    if (slot !== undefined) {
      this.#slotPauses.set(slot, (this.#slotPauses.get(slot) ?? 0) + 1);
      this.#routes[slot] = NO_ROUTE;
    } else if (this.#pauses++ === 0) this.#routes.fill(NO_ROUTE);
  }

  resume(slot?: number): void {
    if (slot === undefined) return void this.#pauses--;
    const left = this.#slotPauses.get(slot)! - 1;
    if (left > 0) this.#slotPauses.set(slot, left);
    else this.#slotPauses.delete(slot);
  }

  reroute(): void {
    if (this.#closed) return;
    const { owners, frozen, map } = this.topology;
    const lanes = map.nodes.map(({ id }) => {
      const lane = this.lanes.get(id);
      if (lane) lane.isUsable = lane.isFit;
      return lane?.isUsable ? lane : undefined;
    });
    this.#routed = [undefined, ...lanes];
    const overtaken = new Set<Lane>();
    for (let slot = 0; slot < SLOT_COUNT && this.#pauses === 0; slot++) {
      let lane = frozen[slot] ? undefined : lanes[owners[slot]!];
      const last = this.#last[slot];
      if (lane !== undefined && lane !== last) {
        if (last === undefined || last.isIdle) this.#last[slot] = lane;
        else {
          lane = undefined;
          if (last.isUsable) overtaken.add(last);
        }
      }
      this.#routes[slot] = lane === undefined ? NO_ROUTE : owners[slot]! + 1;
    }
    for (const slot of this.#slotPauses.keys()) this.#routes[slot] = NO_ROUTE;
    for (const call of this.room.takeAll()) this.send(call);
    // A slot left this lane though its user stayed. Under steady traffic it would never fall idle by itself.
    for (const lane of overtaken) lane.dismiss();
  }

  sweep(now: number, soon: number): void {
    const { commandTimeout } = this.board.settings;
    this.#sweptAt = now;
    if (!this.room.hasAnySince(soon - commandTimeout)) return;
    for (const call of this.room.takeAll()) {
      const node = this.#nodeOf(call);
      if (soon - call.since < commandTimeout) this.room.add(call, node.id, now);
      else {
        const what = `timed out after ${commandTimeout} ms and was not applied: ${this.#obstacle(call, node)}`;
        call.fail(failure('timeout', call, node, what, this.#troubles.get(node.id)));
      }
    }
  }

  close(): void {
    this.#closed = true;
    this.#routes.fill(NO_ROUTE);
    for (const lane of this.#live) lane.close();
    this.lanes.follow([]);
    for (const call of this.room.takeAll()) call.fail(closedError());
  }
}
