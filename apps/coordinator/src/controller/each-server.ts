import pMap from 'p-map';
import { SERVERS_AT_ONCE } from '../model/servers.ts';

/** Runs `work` for a few servers at a time. None of it outlives the call: the first failure is thrown once all has ended. */
export async function onEachServer<T, R>(servers: readonly T[], work: (server: T) => Promise<R>): Promise<R[]> {
  const failures: unknown[] = [];
  const attempt = (server: T) => work(server).catch((error) => void failures.push(error));
  const results = await (servers.length > SERVERS_AT_ONCE
    ? pMap(servers, attempt, { concurrency: SERVERS_AT_ONCE })
    : Promise.all(servers.map(attempt)));
  if (failures.length > 0) throw failures[0];
  return results as R[];
}
