// Reads all that the controller wants to know of a server, in one round trip.
import { POSITION_KEY } from '@slotwise/protocol';
import type { ObservedDatabase } from '../model/databases.ts';
import { total } from '../model/figures.ts';
import { wasFlushed } from '../model/position.ts';
import type { Observation } from '../model/servers.ts';
import { aclOf } from './acl.ts';
import { type Connection, ignoreRefusal, keyCount } from './connection.ts';
import { despiteSettings } from './despite-settings.ts';
import { OUR_KEYS } from './key-list.ts';
import { inOneWrite } from './one-write.ts';
import { positionOf } from './position.ts';
import { type OwnKeys, POSITION_FIELDS, readOwnKeys } from './stamps.ts';
import { readMapHead } from './stored-map.ts';
import { usersIn } from './users.ts';
import { readVitals } from './vitals.ts';
import { hasWriteBlock } from './write-block.ts';

/** As `readOwnKeys` without its script. It gives nothing if the server has our keys in another database too. */
async function readOwnKeysInZero(admin: Connection): Promise<OwnKeys | undefined> {
  const [[count, reign, notes] = [], ownKeys] = await Promise.all([
    // The operator's login may lack the right to read it. Whatever is decided on it is read as the term's user.
    admin.call<(string | null)[]>('HMGET', POSITION_KEY, ...POSITION_FIELDS).catch(ignoreRefusal),
    admin.call('EXISTS', ...OUR_KEYS),
  ]);
  return notes ? undefined : { count, reign, ownKeys: Number(ownKeys), others: [] };
}

function stateOf(other: OwnKeys['others'][number], listed: readonly number[]): ObservedDatabase['state'] {
  if (!listed.includes(other.database)) return 'unlisted';
  if (other.isMissing) return 'missing';
  return wasFlushed(other) ? 'flushed' : other.noted ? 'stamped' : 'new';
}

export async function observe(admin: Connection, listed: readonly number[]): Promise<Observation> {
  const [vitals, [head, found], lines] = await inOneWrite(admin, () => [
    readVitals(admin, listed, 'commandstats'),
    despiteSettings(admin, () =>
      Promise.all([readMapHead(admin), listed.length > 1 ? readOwnKeys(admin, listed) : readOwnKeysInZero(admin)]),
    ),
    admin.call<string[]>('ACL', 'LIST'),
  ]);
  const own = found ?? (await despiteSettings(admin, () => readOwnKeys(admin)));
  const { others } = own;
  const keysOf = (db: number, ours: number) => Math.max(0, keyCount(vitals.info, [db]) - ours);
  const databases = (): ObservedDatabase[] => [
    { database: 0, keys: keysOf(0, own.ownKeys), state: head ? 'stamped' : 'flushed' },
    ...others.map((other) => ({
      database: other.database,
      keys: keysOf(other.database, other.ownKeys),
      state: stateOf(other, listed),
    })),
  ];
  return {
    head,
    position: positionOf(own),
    ownKeys: own.ownKeys + total(others.map(({ database, ownKeys }) => (listed.includes(database) ? ownKeys : 0))),
    databases: others.length > 0 ? databases() : undefined,
    users: usersIn(lines),
    acl: await aclOf(admin, lines, vitals.info),
    hasWriteBlock: vitals.info.min_slaves_good_slaves !== undefined && (await hasWriteBlock(admin)),
    ...vitals,
  };
}
