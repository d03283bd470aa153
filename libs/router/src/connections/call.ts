import { SLOT_COUNT } from '@slotwise/placement';
import type { MapNode } from '@slotwise/protocol/wire';
import { type Argument, type Command, commandNamed } from '@slotwise/resp';
import type { Topology } from '../topology.ts';
import type { Batch } from './marks.ts';

// A call that is not for one slot has one of these pseudo-slots. They follow the real slots, so that one table routes
// every call.
export const ANY_NODE = SLOT_COUNT;
export const ONE_NODE = SLOT_COUNT + 1;
/** Marks a call that may touch any key, and so runs only while one node has all those of its database. */
export const SOLE_OWNER = SLOT_COUNT + 2;
export const MANY_SLOTS = SLOT_COUNT + 3;

/** A reply is decoded, with its strings as text or as Buffers, or is left as a Frame for a session to pass on. */
export type ReplyForm = 'text' | 'bytes' | 'frame';

export type Words = [name: string, ...args: Argument[]];

/** The session that issued a call. */
export interface Sender {
  /** Whether its client has closed the connection, and so may have sent the same command again on another. */
  readonly hasLeft: boolean;
  /** Whether no reply can reach its client any more. One that has left may only have half-closed. */
  readonly isClosed: boolean;
}

/** The keys of a call that spans slots. */
export interface MultiSlotKeys {
  slots: number[];
  /** Makes a call for some of the keys, given by their indexes in `slots`. */
  part(places: number[]): Call;
}

export interface Script {
  sha: string;
  source: Argument;
  /** Caches the result of `guardedVariant`. */
  guarded?: Script;
  /** Caches the result of `preloadedVariant`. */
  preloaded?: Script;
}

/** The fields that only a few calls need. They are kept apart so that every other Call stays small. */
export interface Extras {
  multiSlot?: MultiSlotKeys;
  /** The node that a ONE_NODE call is for, and the map by which it was last sent. */
  node?: string;
  sentBy?: Topology;
  /** The node to whose connection it was last given. */
  sentTo?: MapNode;
  /** The calls that are written just before this one whenever it is sent: MULTI and its commands before an EXEC. */
  prelude?: Call[];
  /** Whether the call belongs to a prelude or to one connection, as in a handshake, so is never resent by itself. */
  attached?: boolean;
  /** Whether it is one of the commands that go with writes, most of which a retired user may still run. */
  isBookkeeping?: boolean;
  /** Whether it is a PING that clears the way for a write on another connection, and so waits as a write would. */
  precedesWrite?: boolean;
  script?: Script;
  /** Rewrites the call after the node has said that it lacks the script or the function, so that it can be sent again. */
  fallBack?: () => void;
  /** The arguments of each guarded script in it. Each list ends in a `slotRule`. */
  guardedArgs?: Argument[][];
  /** Whether its keys already have the key prefix. */
  hasPrefixedKeys?: boolean;
  /** Takes over a SOLE_OWNER call if several nodes own slots when it is sent, or sent again. */
  onSeveralOwners?: () => void;
  /** How many connections have broken while it awaited its reply. */
  losses?: number;
  /** Ends a blocking call whose caller has gone. */
  signal?: AbortSignal;
}

const BOOKKEEPING: Extras = Object.freeze({ attached: true, isBookkeeping: true });

let issued = 0;

/** The `order` of the latest call. */
export const lastIssued = (): number => issued;

/**
 * One command, from when it is issued until it is answered. `resolve` and `reject` must not run the application's code
 * before they return, since they are called while routing tables change. They get `index`, so that a whole pipeline can
 * share one pair.
 */
export class Call {
  /** The call's sequence number. Held calls are sent in this order. */
  order = ++issued;
  slot = ANY_NODE;
  /** When it was first written or held, on the scheduler's clock; 0 until then. */
  since = 0;
  settled = false;
  /** The next call in its connection's queue. */
  next: Call | undefined = undefined;
  extras: Extras | undefined = undefined;
  /**
   * The request as a session received it, to be sent unchanged. `args` then holds only the key, and `resolve` may get
   * a long reply as a Buffer, which changes after it returns.
   */
  encoded: string | Buffer | undefined = undefined;
  /** Converts the reply for the caller. It does not throw, and an Error that it gives fails the call. */
  transformReply: ((reply: unknown) => unknown) | undefined = undefined;
  /** The counters to which its failure is added, if the application issued it. */
  counters: { errors: number } | undefined = undefined;
  sender: Sender | undefined = undefined;
  /** The marked batch in which it was sent. */
  batch: Batch | undefined = undefined;
  /** After a failover, the run_id of the server that was found to lack this write. No other may be sent it. */
  resendTo: string | undefined = undefined;

  constructor(
    public command: Command,
    public args: Argument[],
    readonly form: ReplyForm,
    readonly resolve: (reply: unknown, index: number) => void,
    public reject: (error: Error, index: number) => void,
    readonly index = 0,
  ) {}

  succeed(reply: unknown): void {
    if (this.settled) return;
    if (this.transformReply !== undefined && (reply = this.transformReply(reply)) instanceof Error)
      return this.fail(reply);
    this.settled = true;
    this.resolve(reply, this.index);
  }

  fail(error: Error): void {
    if (this.settled) return;
    this.settled = true;
    if (this.counters) this.counters.errors++;
    this.reject(error, this.index);
  }

  settle(outcome: unknown): void {
    if (outcome instanceof Error) this.fail(outcome);
    else this.succeed(outcome);
  }

  /** Has `listener` called just before the caller is told of a failure. */
  onFailure(listener: () => void): void {
    const { reject } = this;
    this.reject = (error, index) => (listener(), reject(error, index));
  }

  /** Takes on the past of the call that it is a part of. */
  inherit({ order, since, sender, resendTo }: Call): this {
    this.order = order;
    this.since = since;
    this.sender = sender;
    this.resendTo = resendTo;
    return this;
  }

  /** Takes a new sequence number, for a call that is issued later than it was made, as in a pipeline. */
  issueNow(): void {
    this.order = ++issued;
  }

  get slots(): number[] {
    return this.extras?.multiSlot?.slots ?? (this.slot < SLOT_COUNT ? [this.slot] : []);
  }
}

/** Makes a call, lets `send` dispatch it, and returns its reply. */
export function ask<T>([name, ...args]: Words, send: (call: Call) => void, form: ReplyForm = 'text') {
  return new Promise<unknown>((resolve, reject) =>
    send(new Call(commandNamed(name), args, form, resolve, reject)),
  ) as Promise<T>;
}

/** Marks a call as one that is sent only as a part of something else. */
export function attach(call: Call): Call {
  call.extras = { attached: true };
  return call;
}

/** Makes one of the commands that go with writes on a node with managed replicas. */
export function bookkeeping([name, ...args]: Words, resolve: (reply: unknown) => void, reject: (error: Error) => void) {
  const call = new Call(commandNamed(name), args, 'text', resolve, reject);
  call.extras = BOOKKEEPING;
  return call;
}
