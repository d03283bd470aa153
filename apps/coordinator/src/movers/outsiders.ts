import { exists, hasFlag } from '@ioredis/commands';
import type { Connection, Info } from '../redis/connection.ts';
import { USER_PREFIX } from '../model/user-names.ts';
import { listClients } from '../redis/users.ts';

const writes = (command = '') =>
  /^(exec|evalsha|fcall)$/.test(command) || (exists(command) && hasFlag(command, 'write'));

/** The connected clients that bypass the SDK, and whose last command wrote. */
export async function outsideWriters(node: Connection): Promise<Info[]> {
  return (await listClients(node)).filter(
    ({ user, flags, cmd }) => !user!.startsWith(USER_PREFIX) && !/[MS]/.test(flags!) && writes(cmd),
  );
}
