import type { MapNode } from '@slotwise/protocol/wire';
import type { Argument } from '@slotwise/resp';
import type { CallContext } from '../call-context.ts';
import {
  ANY_NODE,
  ask,
  type Call,
  lastIssued,
  MANY_SLOTS,
  ONE_NODE,
  type ReplyForm,
  SOLE_OWNER,
} from '../connections/call.ts';
import { callError } from '../connections/call-errors.ts';
import { identityOf, NodeConnections } from '../connections/node-connections.ts';
import { clock } from '../clock.ts';
import type { Timed, WriteScheduler } from '../connections/write-scheduler.ts';
import { type Database, unlistedError } from '../databases.ts';
import { closedError } from '../errors.ts';
import type { Topology } from '../topology.ts';
import { HeldCalls } from './held-calls.ts';
import { RouteTable } from './route-table.ts';
import { SharedConnection } from './shared-connection.ts';

/** A client may hang up right after its last command, which still gets this long to be sent, and all of a freeze. */
const LEFT_SENDER_MS = 1000;

export interface RouterEvents {
  /** Is called when the first call is held, since a newer map may release it. */
  onWaiting(): void;
  onOpen(node: MapNode): void;
  onDialFailed(node: MapNode, error: Error): void;
}

/**
 * Sends each call of one context to its slot's owner, or holds it. The order of a slot's calls rests on two rules:
 * - all of its unanswered calls are on one connection, and it gets another only once that one is idle;
 * - a route opens only in `reroute`, which sends the held calls, oldest first, before any new call can be made.
 */
export class Router implements Timed {
  redirects = 0;
  /** The context's database, under the newest map. */
  database: Database;
  /**
   * Calls up to this `order` got their slots before the key mapping changed, a trial began or ended, or a first split.
   */
  lastStaleOrder = 0;
  /** Works out a stale call's slots again, and returns the call to send. Throws if its keys no longer share a slot. */
  relocate: (call: Call) => Call = (call) => call;
  readonly connections: NodeConnections<SharedConnection>;
  readonly held = new HeldCalls();
  readonly #routes = new RouteTable();
  readonly #dialErrors = new Map<string, Error>();
  /** The time of the last check. It does not advance during a burst of calls, so a burst is not taken for a stall. */
  #checkedAt = 0;
  #freezeEndedAt = -Infinity;
  #closed = false;

  constructor(
    readonly scheduler: WriteScheduler,
    public topology: Topology,
    private readonly events: RouterEvents,
    readonly context: CallContext,
  ) {
    this.database = topology.databases.get(context.db);
    this.connections = new NodeConnections({
      identify: identityOf,
      dial: (node) => new SharedConnection(this, node),
      dismiss: (connection) => connection.dismiss(),
      onOpen: (connection) => {
        this.#dialErrors.delete(connection.node.id);
        this.reroute();
        events.onOpen(connection.node);
      },
      onDialFailed: (node, error) => {
        this.#dialErrors.set(node.id, error);
        events.onDialFailed(node, error);
      },
    });
    this.connections.setNodes(this.#nodesToDial);
    scheduler.timed.add(this);
    scheduler.former.watchers.add(({ id }) => this.connections.get(id)?.dismiss());
  }

  get #nodesToDial(): MapNode[] {
    return this.database.isListed ? this.topology.map.nodes : [];
  }

  /** Whether one node has all the keys of the database. */
  get hasSoleOwner(): boolean {
    return this.database.onlySlot !== undefined || this.topology.hasSoleOwner;
  }

  /** Returns the slot that a key is routed by. In a trial all keys get the same, so that any can be used together. */
  routeOf(key: Argument): number {
    return this.topology.isTrial ? (this.database.onlySlot ?? 0) : this.database.slotOf(key);
  }

  get isIdle(): boolean {
    return this.held.size === 0 && [...this.connections.live].every(({ isIdle, isOpen }) => isIdle || !isOpen);
  }

  /** The ids of the nodes whose last connection attempt succeeded, or of all nodes if none did. */
  get reachable(): string[] {
    const all = this.topology.map.nodes.map(({ id }) => id);
    const reached = all.filter((id) => !this.#dialErrors.has(id));
    return reached.length > 0 ? reached : all;
  }

  send(call: Call): void {
    if (call.order <= this.lastStaleOrder) {
      try {
        call = this.relocate(call);
      } catch (error) {
        return call.fail(error as Error);
      }
    }
    const connection = this.#routes.connectionOf(call.slot);
    if (connection !== undefined) connection.send(call);
    else this.#sendOrHold(call);
  }

  /** Runs a command wherever the slot is, once it can be reached. */
  askSlot<T>(slot: number, words: [string, ...Argument[]], form: ReplyForm = 'text'): Promise<T> {
    return ask<T>(words, (call) => this.send(Object.assign(call, { slot })), form);
  }

  /** Runs a command on a node, whatever its user is by then. Also returns the map by which it was sent. */
  async askNode<T>(node: string, words: [string, ...Argument[]], form: ReplyForm = 'text'): Promise<[T, Topology]> {
    const extras = { node, sentBy: this.topology };
    const reply = await ask<T>(words, (call) => this.send(Object.assign(call, { slot: ONE_NODE, extras })), form);
    return [reply, extras.sentBy];
  }

  /** Writes now what would leave at the end of the turn, for a caller with much to do meanwhile. */
  flush(): void {
    this.scheduler.flush();
  }

  /** The connection that takes a slot's calls right now. */
  connectionOf(slot: number): SharedConnection | undefined {
    return this.#routes.connectionOf(slot);
  }

  #sendOrHold(call: Call): void {
    if (this.#closed) return call.fail(closedError());
    if (!this.database.isListed) return call.fail(unlistedError(this.context.db));
    if (call.slot === MANY_SLOTS) return this.#sendByNode(call);
    if (call.slot === SOLE_OWNER && !this.hasSoleOwner) return call.extras!.onSeveralOwners!();
    let connection: SharedConnection | undefined;
    if (call.slot === ANY_NODE) connection = this.#routes.anyConnection();
    if (call.slot === ONE_NODE) {
      connection = this.connections.get(call.extras!.node!);
      if (!connection)
        return call.fail(callError('node-gone', call, undefined, 'was for a node that has left the cluster'));
      call.extras!.sentBy = this.topology;
    }
    if (connection?.isUsable) connection.send(call);
    else this.hold(call);
  }

  /** Splits a multi-slot call into one part for each usable connection, and one for each node whose keys must wait. */
  #sendByNode(call: Call): void {
    const multiSlot = call.extras!.multiSlot!;
    const { slots } = multiSlot;
    for (const [connection, places] of this.#routes.group(slots, this.topology)) {
      const part = places.length === slots.length ? call : multiSlot.part(places);
      part.inherit(call);
      if (connection) connection.send(part);
      else this.hold(part);
    }
  }

  /** Takes back a call that has certainly not run, or that is harmless to run again. */
  resend(call: Call, refused: boolean): void {
    if (refused) this.redirects++;
    call.batch = undefined;
    // Mark the call as started, so that it is not refused as a new call if the queue is full.
    call.since ||= clock();
    this.send(call);
  }

  #nodeOf(call: Call): MapNode {
    const [slot = this.database.onlySlot ?? 0] = call.slots;
    return (call.slot === ONE_NODE && this.topology.node(call.extras!.node!)) || this.topology.ownerOf(slot);
  }

  /** Keeps a call until the next `reroute`. */
  hold(call: Call): void {
    const node = this.#nodeOf(call);
    const limit = this.scheduler.settings.maxQueuedCommands;
    if (call.since === 0 && this.held.isFull(node.id, limit, this.#checkedAt)) {
      const what = `was not sent: ${limit} calls (maxQueuedCommands) are waiting because ${this.#whyWaiting(call, node)}`;
      return call.fail(callError('queue-full', call, node, what));
    }
    this.held.add(call, node.id, clock());
    if (this.held.size === 1) this.events.onWaiting();
  }

  #whyWaiting(call: Call, node: MapNode): string {
    if (call.slots.some((slot) => this.topology.frozen[slot])) return 'a migration has frozen the slot';
    const connection = this.connections.get(node.id);
    if (connection?.isUsable && connection.doubts.exist) return connection.doubts.reason;
    const cause = this.#dialErrors.get(node.id) ?? connection?.cause;
    return cause ? `the node cannot be used: ${cause.message}` : 'the node is not answering';
  }

  applyMap(topology: Topology): void {
    const { slotOfChannel, isTrial, isUndivided } = this.topology;
    const database = topology.databases.get(this.context.db);
    const isRemapped = database !== this.database || topology.slotOfChannel !== slotOfChannel;
    const isBeingSplit = isUndivided && !topology.isUndivided;
    if (isRemapped || topology.isTrial !== isTrial || isBeingSplit) this.lastStaleOrder = lastIssued();
    if (this.topology.map.frozen !== '') this.#freezeEndedAt = clock();
    this.topology = topology;
    this.database = database;
    if (isRemapped) this.#routes.awaitFenced(topology);
    for (const id of this.#dialErrors.keys()) if (!topology.node(id)) this.#dialErrors.delete(id);
    // Dismissed connections give calls back at once, and those must not travel by the old routes.
    this.pause();
    this.connections.setNodes(this.#nodesToDial);
    this.resume();
    this.reroute();
  }

  /** Holds the calls for one slot, or for every slot, until the first `reroute` after a matching `resume`. */
  pause(slot?: number): void {
    this.#routes.pause(slot);
  }

  resume(slot?: number): void {
    this.#routes.resume(slot);
  }

  /** Rebuilds the routing table from the map and the state of the connections, and sends the held calls that can go. */
  reroute(): void {
    if (this.#closed) return;
    const connections = this.topology.map.nodes.map(({ id }) => {
      const connection = this.connections.get(id);
      if (connection) connection.isUsable = connection.isHealthy;
      return connection?.isUsable ? connection : undefined;
    });
    const formerOwners = this.#routes.rebuild(this.topology, connections, this.database.onlySlot);
    this.dropAbandonedCalls();
    for (const call of this.held.takeAll()) this.send(call);
    // A slot that has left one of these connections waits for it to be idle, which steady traffic would prevent.
    for (const connection of formerOwners) connection.dismiss();
  }

  /** Fails the held calls of clients that have gone. They take memory, and may have been made again elsewhere. */
  dropAbandonedCalls(): void {
    const madeBy = clock() - LEFT_SENDER_MS;
    const { frozen } = this.topology;
    const isOverdue = ({ since, slots }: Call) =>
      Math.max(since, this.#freezeEndedAt) <= madeBy && !slots.some((slot) => frozen[slot]);
    const isAbandoned = (call: Call) => !!call.sender?.hasLeft && (call.sender.isClosed || isOverdue(call));
    for (const call of this.held.take(isAbandoned, (each) => this.#nodeOf(each).id)) {
      const node = this.#nodeOf(call);
      const what = `was not applied: its client closed the connection while ${this.#whyWaiting(call, node)}`;
      call.fail(callError('closed', call, node, what));
    }
  }

  checkDeadlines(now: number, soon: number): void {
    const { commandTimeout } = this.scheduler.settings;
    this.#checkedAt = now;
    this.dropAbandonedCalls();
    if (!this.held.hasAnySince(soon - commandTimeout)) return;
    for (const call of this.held.takeAll()) {
      // A read that waited only for an earlier write can go once that has timed out.
      if (soon - call.since < commandTimeout) this.send(call);
      else {
        const node = this.#nodeOf(call);
        const what = `timed out after ${commandTimeout} ms and was not applied: ${this.#whyWaiting(call, node)}`;
        call.fail(callError('timeout', call, node, what, this.#dialErrors.get(node.id)));
      }
    }
  }

  close(): void {
    this.#closed = true;
    this.pause();
    for (const connection of this.connections.live) connection.close();
    this.connections.setNodes([]);
    for (const call of this.held.takeAll()) call.fail(closedError());
  }
}
