import { type Connection, ReplyError } from './connection.ts';
import { inOneWrite } from './one-write.ts';
import { isBlockValue } from './write-block.ts';

/** For each error that a setting causes, that setting and the value which lifts it. */
const LIFTED: Record<string, [name: string, value: string] | undefined> = {
  MASTERDOWN: ['replica-serve-stale-data', 'yes'],
  NOREPLICAS: ['min-replicas-to-write', '0'],
  MISCONF: ['stop-writes-on-bgsave-error', 'no'],
};

/**
 * Runs a few short commands on our own keys. If a setting refuses them, they are sent again between two commands that
 * lift it and put it back. A server runs one small write of ours without a break, so no client finds the setting lifted.
 */
export async function despiteSettings<T>(admin: Connection, send: () => Promise<T>): Promise<T> {
  try {
    return await send();
  } catch (error) {
    const lifted = error instanceof ReplyError && LIFTED[error.reply.split(' ', 1)[0]!];
    if (!lifted) throw error;
    const [name, value] = lifted;
    const [, former] = await admin.call<[string, string]>('CONFIG', 'GET', name);
    // A switchover's block is meant for every write, and may end before it could be put back.
    if (isBlockValue(former)) throw error;
    const [, result] = await inOneWrite(admin, () => [
      admin.call('CONFIG', 'SET', name, value),
      send(),
      admin.call('CONFIG', 'SET', name, former),
    ]);
    return result;
  }
}
