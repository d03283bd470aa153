import { commandNamed, itemsOf } from '@slotwise/resp';
import { Call, MANY_SLOTS } from '../connections/call.ts';
import { isRead } from '../connections/write-kinds.ts';
import { ClientError, ignore } from '../errors.ts';
import { crossSlotError, isOneSlot } from './keys.ts';
import { canSplit, split, SPLITTABLE } from './split-by-node.ts';
import { explained, wrapTransaction } from './transaction.ts';

const MULTI = commandNamed('multi');
const EXEC = commandNamed('exec');

/**
 * Gives each command the slots that it is routed by: those of its keys if it can be split, and otherwise one. A command
 * without keys goes with the one before it. Throws for a command that needs its keys in one slot, and has several.
 */
export function routesOf(commands: Call[], slotsOfEach: number[][]): number[][] {
  let latest = slotsOfEach.find((slots) => slots.length > 0)?.[0] ?? 0;
  return slotsOfEach.map((slots, index) => {
    const call = commands[index]!;
    const { name } = call.command;
    if (!isOneSlot(slots) && !SPLITTABLE.has(name)) throw crossSlotError(name.toUpperCase(), slots);
    latest = slots.at(-1) ?? latest;
    return canSplit(call) && !isOneSlot(slots) ? slots : [latest];
  });
}

/**
 * Lets the router divide a transaction into one for each node, and divide each of those again if it is redirected.
 * `routes` come from `routesOf`. A transaction whose slots are all on one node is sent as it is.
 */
export function splitTransaction(whole: Call, routes: number[][]): Call {
  const slots = routes.flat();
  let parts: Parts | undefined;
  whole.slot = MANY_SLOTS;
  whole.extras!.multiSlot = { slots, part: (places) => (parts ??= new Parts(whole, routes)).make(places) };
  return whole;
}

const isOutcomeUnknown = (error: Error) => error instanceof ClientError && error.code === 'outcome-unknown';

function partlyRunError(cause: Error): Error {
  const { node, slot } = cause as ClientError;
  const message = `Outcome unknown: the transaction ran on some nodes, and failed on another: ${cause.message}`;
  return new ClientError('outcome-unknown', message, { node, slot, cause });
}

/** Makes the parts of one transaction, and gathers their replies in the order of its commands. */
class Parts {
  readonly #replies: unknown[];
  /** For each of the transaction's slots, the command that it is for, and its place among that command's slots. */
  readonly #origins: { index: number; place: number }[];
  readonly #commands: Call[];
  #slotsLeft: number;
  #failure: Error | undefined;
  #hasRun = false;

  constructor(
    private readonly whole: Call,
    private readonly routes: number[][],
  ) {
    this.#replies = new Array<unknown>(routes.length);
    this.#origins = routes.flatMap((slots, index) => slots.map((_, place) => ({ index, place })));
    this.#slotsLeft = this.#origins.length;
    const keep = (reply: unknown, index: number) => void (this.#replies[index] = reply);
    this.#commands = whole.extras!.prelude!.slice(1).map(({ command, args }, index) => {
      const call = new Call(command, args, whole.form, keep, keep, index);
      return routes[index]!.length > 1 ? split(call, routes[index]!) : call;
    });
  }

  make(chosen: number[]): Call {
    const { whole } = this;
    const placesOf = new Map<number, number[]>();
    for (const { index, place } of chosen.map((at) => this.#origins[at]!)) {
      if (!placesOf.get(index)?.push(place)) placesOf.set(index, [place]);
    }
    const members = Array.from(placesOf, ([index, places]) => {
      const call = this.#commands[index]!;
      return call.extras?.multiSlot?.part(places) ?? call;
    });
    const finish = (replies: unknown) => {
      this.#hasRun = true;
      for (const [at, reply] of itemsOf(replies).entries()) members[at]!.settle(reply);
      this.#count(chosen.length);
    };
    const { note, fail } = explained((error) => {
      if (!this.#failure || isOutcomeUnknown(error)) this.#failure = error;
      this.#count(chosen.length);
    });
    const part = wrapTransaction(
      new Call(MULTI, [], 'text', ignore, ignore),
      members.map(({ command, args }) => new Call(command, args, whole.form, ignore, note)),
      new Call(EXEC, [], whole.form, finish, fail),
    );
    const own = new Set(members.map(({ args }) => args));
    part.extras!.guardedArgs = whole.extras!.guardedArgs?.filter((args) => own.has(args));
    const routes = Array.from(placesOf, ([index, places]) => places.map((place) => this.routes[index]![place]!));
    return splitTransaction(part, routes);
  }

  #count(slots: number): void {
    if ((this.#slotsLeft -= slots) === 0) this.whole.settle(this.#outcome());
  }

  /** Every error but `outcome-unknown` says that nothing was changed, and EXECABORT says that nothing ran. */
  #outcome(): unknown {
    const failure = this.#failure;
    if (!failure) return this.#replies;
    if (!this.#hasRun || isOutcomeUnknown(failure)) return failure;
    return isRead(this.whole) && !failure.message.startsWith('EXECABORT') ? failure : partlyRunError(failure);
  }
}
