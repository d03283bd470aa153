import { RESERVED_PREFIX } from '@slotwise/protocol/wire';
import type { Argument } from '@slotwise/resp';
import { ClientError } from '../errors.ts';

const RESERVED_START = RESERVED_PREFIX.charCodeAt(0);

export function isReserved(key: Argument): boolean {
  if (typeof key === 'string') return key.charCodeAt(0) === RESERVED_START && key.startsWith(RESERVED_PREFIX);
  return key[0] === RESERVED_START && key.toString('latin1', 0, RESERVED_PREFIX.length) === RESERVED_PREFIX;
}

export const reservedError = () =>
  new ClientError('reserved-key', `Keys and channels that start with "${RESERVED_PREFIX}" belong to Slotwise.`);

/** Returns the key with the client's prefix, and throws if the result is reserved. */
export function prefixedKey(prefix: string, key: Argument): Argument {
  if (prefix !== '') key = typeof key === 'string' ? prefix + key : Buffer.concat([Buffer.from(prefix), key]);
  if (isReserved(key)) throw reservedError();
  return key;
}

export const TRANSACTION = 'the transaction';

export function crossSlotError(what: string, slots: number[]): ClientError {
  const other = slots.find((slot) => slot !== slots[0]);
  return new ClientError(
    'cross-slot',
    `CROSSSLOT Keys in request don't hash to the same slot: ${what} names slots ${slots[0]} and ${other}. ` +
      'Give keys that are used together the same hash tag, as in {user:1}:cart and {user:1}:orders; ' +
      'only the part in braces then picks the slot. To keep their names, leave them out of the `spread` patterns ' +
      'of the key mapping, or put them in a key group: see `slotwise trial`.' +
      (what === TRANSACTION
        ? ' If MULTI only batches these commands, use splitTransactions (--split-transactions).'
        : ''),
    { slot: slots[0] },
  );
}

export const isOneSlot = (slots: number[]): boolean => slots.every((slot) => slot === slots[0]);
