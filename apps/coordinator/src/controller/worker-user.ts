import { deleteWorkerUsers, deleteUsers, type ServerMemory } from '../decide/users.ts';
import type { Observation, ServerAddress, ServerSession, WorkerLogin } from '../model/servers.ts';
import { passwordRule, workerUserPrefix } from '../model/user-names.ts';
import type { Ports } from './ports.ts';

/**
 * Makes the user through which a task changes keys, once the earlier ones are gone with whatever they had sent.
 * `memory` names it until its release, so that the server's loop leaves it alone.
 */
export async function createWorker(
  { runtime, term }: Ports,
  clusterId: string,
  server: ServerAddress,
  { session, seen }: { session: ServerSession; seen: Observation },
  memory: Pick<ServerMemory, 'workerUser'> = {},
): Promise<WorkerLogin> {
  const [user, password] = [workerUserPrefix(clusterId) + runtime.randomHex(6), runtime.randomHex(24)];
  memory.workerUser = user;
  const release = async () => {
    if (memory.workerUser === user) memory.workerUser = undefined;
    await session.apply(deleteUsers([{ name: user }])).catch(() => {});
  };
  try {
    await session.apply([
      ...deleteWorkerUsers(seen.users, clusterId),
      { type: 'create-worker-user', user, passwords: [passwordRule(password)] },
    ]);
  } catch (error) {
    // The user may exist all the same.
    await release();
    throw error;
  }
  return { server, runId: seen.runId, user, password, confirmTerm: term.confirm, release };
}
