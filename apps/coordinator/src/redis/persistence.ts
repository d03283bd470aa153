import type { Durability } from '../model/durability.ts';
import { type Connection, type Info, ReplyError } from './connection.ts';
import { replicasOf } from './fingerprint.ts';

/** Undefined where CONFIG is renamed away or forbidden. */
export async function readSetting(connection: Connection, name: string): Promise<string | undefined> {
  const reply = await connection.call<string[]>('CONFIG', 'GET', name).catch((error) => {
    if (error instanceof ReplyError) return [];
    throw error;
  });
  return reply[1];
}

/** Reads several directives at once. */
export async function readConfig<Name extends string>(admin: Connection, names: readonly Name[]) {
  const words = await admin.call<string[]>('CONFIG', 'GET', ...names);
  const pairs = words.flatMap((word, at) => (at % 2 === 0 ? [[word, words[at + 1]]] : []));
  return Object.fromEntries(pairs) as Partial<Record<Name, string>>;
}

/** `info` needs the persistence and replication sections. */
export async function readDurability(connection: Connection, info: Info): Promise<Durability> {
  const replicas = replicasOf(info).length;
  if (info.aof_enabled === '1') return { replicas, disk: 'log', fsync: await readSetting(connection, 'appendfsync') };
  const schedule = await readSetting(connection, 'save');
  return { replicas, disk: schedule === undefined ? 'unknown' : schedule === '' ? 'none' : 'snapshots' };
}
