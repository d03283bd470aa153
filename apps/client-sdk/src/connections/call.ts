import { SLOT_COUNT } from '@slotwise/placement';
import type { MapNode } from '@slotwise/protocol/wire';
import type { Topology } from '../maps/topology.ts';
import { type Command, commandNamed } from './command.ts';

export type Argument = string | Buffer;

// In place of a slot. They follow the real ones, so that one table look-up routes a call or finds that it cannot.
export const ANY_NODE = SLOT_COUNT;
export const ONE_NODE = SLOT_COUNT + 1;
export const MANY_SLOTS = SLOT_COUNT + 2;

/** The keys of a call that spans slots. */
export interface Spread {
  slots: number[];
  /** A call for those keys alone, given by their places in `slots`. */
  part(places: number[]): Call;
}

export interface Script {
  sha: string;
  source: Argument;
}

/** What only a few calls need. It stands apart so that the record of every other call stays small. */
export interface Extras {
  spread?: Spread;
  /** The node that a ONE_NODE call is for, and the map by which it was last sent. */
  node?: string;
  sentBy?: Topology;
  /** The node to whose lane it was last given. */
  sentTo?: MapNode;
  /** Written just before the call whenever it is sent: MULTI and its commands before an EXEC. */
  prelude?: Call[];
  /** Part of a prelude or a handshake, so never sent again by itself. */
  attached?: boolean;
  script?: Script;
  /** How many connections have broken under it. */
  losses?: number;
}

let issued = 0;

/**
 * One command on its way. `resolve` and `reject` must not run the application's code before they return, since they
 * are called while routing tables change. They get `index`, so that a whole pipeline can share one pair.
 */
export class Call {
  /** Calls that wait are sent in this order. */
  order = ++issued;
  slot = ANY_NODE;
  /** When it was first written or held, on the switchboard's clock; 0 until then. */
  since = 0;
  settled = false;
  /** The next call in its connection's queue. */
  next: Call | undefined = undefined;
  extras: Extras | undefined = undefined;
  /** Where its failure is counted, if it is a call of the application's. */
  tally: { errors: number } | undefined = undefined;

  constructor(
    public command: Command,
    public args: Argument[],
    readonly binary: boolean,
    readonly resolve: (reply: unknown, index: number) => void,
    readonly reject: (error: Error, index: number) => void,
    readonly index = 0,
  ) {}

  succeed(reply: unknown): void {
    if (this.settled) return;
    this.settled = true;
    const { shape } = this.command;
    this.resolve(shape === undefined ? reply : shape(reply), this.index);
  }

  fail(error: Error): void {
    if (this.settled) return;
    this.settled = true;
    if (this.tally) this.tally.errors++;
    this.reject(error, this.index);
  }

  /** For a call that was made earlier than it is issued, as in a pipeline. */
  issueNow(): void {
    this.order = ++issued;
  }

  get slots(): number[] {
    return this.extras?.spread?.slots ?? (this.slot < SLOT_COUNT ? [this.slot] : []);
  }
}

/** Makes a call, lets `send` dispatch it, and gives its reply. */
export function ask<T>([name, ...args]: [string, ...Argument[]], send: (call: Call) => void, binary = false) {
  return new Promise<unknown>((resolve, reject) =>
    send(new Call(commandNamed(name), args, binary, resolve, reject)),
  ) as Promise<T>;
}

/** Marks a call as one that is sent only as a part of something else. */
export const attach = (call: Call): Call => Object.assign(call, { extras: { attached: true } });
