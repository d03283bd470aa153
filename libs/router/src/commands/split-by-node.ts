import { type Argument, itemsOf } from '@slotwise/resp';
import { Call, MANY_SLOTS } from '../connections/call.ts';
import { ClientError } from '../errors.ts';

export const SPLITTABLE = new Set(['mget', 'mset', 'del', 'unlink', 'exists', 'touch']);

/** An MSET that lacks a value is not split. One node refuses it, so that no part of it is applied. */
export const canSplit = ({ command: { name }, args }: Call): boolean =>
  SPLITTABLE.has(name) && (name !== 'mset' || args.length % 2 === 0);

/** Wraps a call on many slots. The router divides it by node, and again if a part is redirected. */
export function split(call: Call, slots: number[]): Call {
  const { name } = call.command;
  const values = new Array<unknown>(name === 'mget' ? slots.length : 0);
  let total: unknown = 0;
  let keysLeft = slots.length;
  let failure: Error | undefined;

  const count = (keys: number) => {
    if ((keysLeft -= keys) > 0) return;
    if (failure) call.fail(failure);
    else call.succeed(name === 'mget' ? values : total);
  };

  const partOf = (places: number[], args: Argument[], partSlots: number[]): Call => {
    const gather = (reply: unknown) => {
      if (name === 'mget') {
        const items = itemsOf(reply);
        for (let i = 0; i < places.length; i++) values[places[i]!] = items[i];
      } else if (name === 'mset') total = reply;
      else total = typeof reply === 'string' ? String(Number(total) + Number(reply)) : Number(total) + Number(reply);
      count(places.length);
    };
    const fail = (error: Error) => {
      failure ??= call.command.readOnly || places.length === slots.length ? error : partialWriteError(error);
      count(places.length);
    };
    const divide = (chosen: number[]) =>
      partOf(
        chosen.map((i) => places[i]!),
        name === 'mset' ? pairsAt(args, chosen) : chosen.map((i) => args[i]!),
        chosen.map((i) => partSlots[i]!),
      );
    const part = new Call(call.command, args, call.form, gather, fail).inherit(call);
    part.slot = MANY_SLOTS;
    part.extras = { multiSlot: { slots: partSlots, part: divide } };
    return part;
  };

  return partOf(
    slots.map((_, place) => place),
    call.args,
    slots,
  );
}

function pairsAt(args: Argument[], places: number[]): Argument[] {
  const pairs: Argument[] = [];
  for (const place of places) pairs.push(args[2 * place]!, args[2 * place + 1]!);
  return pairs;
}

function partialWriteError(cause: Error): Error {
  const { node, slot } = cause as ClientError;
  const message = `${cause.message} (outcome unknown: the keys on other nodes may have been changed)`;
  return new ClientError('outcome-unknown', message, { node, slot, cause });
}
