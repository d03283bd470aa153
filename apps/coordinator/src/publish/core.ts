import type { Logger } from 'pino';
import type { Admins } from '../redis/admins.ts';
import type { Locks } from './locks.ts';
import type { Publisher } from './publisher.ts';

/** What every part that acts on a cluster needs. */
export interface Core {
  publisher: Publisher;
  admins: Admins;
  locks: Locks;
  log: Logger;
}
