// A primary that dies between writing to its replica and writing to us leaves writes whose replies nobody will ever know.
// In the other order it leaves writes that can simply be sent again. At the end of a turn Redis writes first to the
// connection that was last to have any output, so a batch begins with a command that replicates and has no reply.
import { REPLICATION_CHANNEL } from '@slotwise/protocol/wire';
import { ignore } from '../errors.ts';
import { bookkeeping, type Call } from './call.ts';

/** The commands that open a batch. The last cannot fail, so its reply shows that the two before it will get none. */
export const openingCalls = (): Call[] => [
  bookkeeping(['client', 'reply', 'skip'], ignore, ignore),
  bookkeeping(['publish', REPLICATION_CHANNEL, ''], ignore, ignore),
  bookkeeping(['unwatch'], ignore, ignore),
];

/** Whether what arrived for this call is really for the last of the opening calls. A refused SKIP is answered as usual. */
export const wasSkipped = ({ command, extras }: Call, error?: Error): boolean =>
  extras?.isBookkeeping === true && command.name === 'client' && (!error || error.message.includes("'unwatch'"));
