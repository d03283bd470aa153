import { commandNamed } from '@slotwise/resp';
import type { Call } from './call.ts';

/** These lack the `readonly` flag, but leave nothing that a failover could lose. */
const STORE_NOTHING = new Set(['publish', 'spublish', 'script', 'watch', 'multi']);
const TAKES_ELEMENTS = /^(b?[lrsz]m?pop(min|max|lpush)?|b?[lz]movem?|h?getdel|xreadgroup)$/;

/** This PING counts as a write, so it is answered only once a replica has all that its server has. */
export const CONFIRMING_PING = { ...commandNamed('ping'), readOnly: false };

const mayStore = ({ command }: Call) => !command.readOnly && !STORE_NOTHING.has(command.name);

/** Whether a call, or a whole transaction, may change the data. */
export function isWrite(call: Call): boolean {
  if (call.extras === undefined) return mayStore(call);
  return !call.extras.attached && (call.extras.prelude?.some(mayStore) ?? mayStore(call));
}

/** Whether a call, or a whole transaction, has no effect at all. A PUBLISH is neither a read nor a write. */
export const isRead = (call: Call): boolean =>
  (call.extras?.prelude?.slice(1) ?? [call]).every(({ command }) => command.readOnly);

/** Whether a write only takes elements out, so that its reply may be their last copy. */
export const isPop = (write: Call): boolean =>
  (write.extras?.prelude?.filter(mayStore) ?? [write]).every(({ command }) => TAKES_ELEMENTS.test(command.name));
