// The controller's port to real servers.
import { exists, hasFlag } from '@ioredis/commands';
import { messageOf } from '@slotwise/protocol';
import type { Logger } from 'pino';
import { total } from '../model/figures.ts';
import type { Observation, ServerEffect, Servers, ServerSession, Vitals } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { listClients } from './clients.ts';
import { type Connection, type Info, keyCount } from './connection.ts';
import { replicasOf } from './fingerprint.ts';
import { inOneWrite } from './one-write.ts';
import { aclOf, applySeal, applyUnseal, readUse } from './seal.ts';
import { askSentinels, listenToSentinels } from './sentinel.ts';
import { becomeUser, signOut } from './sign-in.ts';
import { OUR_KEYS } from './key-list.ts';
import { readMapHead, storeMap } from './stored-map.ts';
import * as users from './users.ts';

// INFO has some 150 fields. With 1,000 nodes a second, reading only these is most of what keeps the checks cheap.
const WANTED = new RegExp(
  `^(${[
    'redis_version|valkey_version|run_id|uptime_in_seconds',
    'role|master_host|master_port|master_link_status|master_replid2?|master_repl_offset|second_repl_offset|slave\\d+',
    'aof_enabled|rdb_last_load_keys_loaded|used_memory|maxmemory|total_commands_processed|db0',
  ].join('|')}):(.*)$`,
  'gm',
);
const ACL_SAVES = /^cmdstat_(?:acl\|save|config\|rewrite):calls=(\d+)/gm;
const ONLY_FAILED_REWRITES = /^cmdstat_config\|rewrite:calls=([1-9]\d*),.*failed_calls=\1\b/m;
const JUST_STARTED_SECONDS = 60;

/** A command that the table lacks, such as that of a module, is taken for a write. */
const mayWrite = (command: string) => !exists(command) || hasFlag(command, 'write');

async function readVitals(
  admin: Connection,
  ...moreSections: string[]
): Promise<Vitals & Pick<Observation, 'hasRunWrites' | 'aclSaves' | 'cannotSave'>> {
  const start = performance.now();
  const text = await admin.call(
    'INFO',
    'server',
    'memory',
    'persistence',
    'stats',
    'replication',
    'keyspace',
    ...moreSections,
  );
  const latencyMs = performance.now() - start;
  const info: Info = {};
  for (const [, field, value] of text.matchAll(WANTED)) info[field!] = value;
  const loadedNothing = info.rdb_last_load_keys_loaded === '0' && info.aof_enabled === '0';
  return {
    runId: info.run_id!,
    promotionId: info.master_replid2?.replace(/^0+$/, '') ?? '',
    replicaOf: info.role === 'master' ? undefined : `${info.master_host}:${info.master_port}`,
    replication: {
      id: info.master_replid!,
      offset: Number(info.master_repl_offset),
      promotedAt: Number(info.second_repl_offset) - 1,
      isConnected: info.master_link_status === 'up',
      acknowledging: replicasOf(info).filter(({ state, lag }) => state === 'online' && Number(lag) <= 2).length,
    },
    aclSaves: total(Array.from(text.matchAll(ACL_SAVES), ([, calls]) => Number(calls))),
    cannotSave: ONLY_FAILED_REWRITES.test(text),
    keys: keyCount(info),
    justStartedEmpty: loadedNothing && Number(info.uptime_in_seconds) < JUST_STARTED_SECONDS,
    hasRunWrites: Array.from(text.matchAll(/^cmdstat_([^|:]+):calls=[1-9]/gm)).some(([, command]) =>
      mayWrite(command!),
    ),
    latencyMs,
    info,
  };
}

function apply(admin: Connection, effect: ServerEffect, log: Logger): Promise<unknown> {
  switch (effect.type) {
    case 'create-data-user':
      return users.createDataUser(admin, effect.user, effect.passwords);
    case 'allow-bookkeeping':
      return users.allowBookkeeping(admin, effect.user);
    case 'create-observer':
      return users.createObserver(admin, effect.user, effect.passwords);
    case 'create-worker-user':
      return users.createWorkerUser(admin, effect.user, effect.passwords);
    case 'create-replica-user':
      return users.createReplicaUser(admin, effect.user, effect.passwords);
    case 'set-passwords':
      return Promise.all(effect.users.map((user) => users.setPasswords(admin, user, effect.passwords)));
    case 'retire-users':
      return users.retireUsers(admin, effect.users);
    case 'delete-users':
      return users.deleteUsers(admin, effect.users);
    case 'delete-unused-users':
      return users.deleteUnusedUsers(admin, effect.users);
    case 'store-map':
      return storeMap(admin, effect).catch((error) =>
        log.warn({ node: admin.node }, `Map not stored on a node. ${messageOf(error)}`),
      );
    case 'seal':
      return applySeal(admin, effect.step);
    case 'unseal':
      return applyUnseal(admin, effect.changes);
    case 'delete-reserved-keys':
      return admin.call('DEL', ...OUR_KEYS);
    case 'sign-out':
      return signOut(admin);
  }
}

const sessionOn = (admin: Connection, log: Logger): ServerSession => ({
  ping: () => admin.call('PING'),
  readVitals: () => readVitals(admin),
  async observe() {
    const [vitals, head, lines] = await inOneWrite(admin, () => [
      readVitals(admin, 'commandstats'),
      readMapHead(admin),
      admin.call<string[]>('ACL', 'LIST'),
    ]);
    return { head, users: users.usersIn(lines), acl: await aclOf(admin, lines, vitals.info), ...vitals };
  },
  readUse: () => readUse(admin),
  signInAs: (user) => becomeUser(admin, user),
  readActiveUsers: async (withinMs) =>
    // The server counts in whole seconds.
    (await listClients(admin)).filter(({ idle }) => Number(idle) <= Math.ceil(withinMs / 1000)).map(({ user }) => user),
  async apply(effects) {
    const [, listed] = await inOneWrite(admin, () => [
      Promise.all(effects.map((effect) => apply(admin, effect, log))),
      effects.some(({ type }) => type === 'retire-users') ? users.listUsers(admin) : undefined,
    ]);
    return listed;
  },
});

export function redisServers(admins: Admins, log: Logger): Servers {
  const sessions = new WeakMap<Connection, ServerSession>();
  return {
    async connect(server) {
      const admin = await admins.get(server);
      if (!sessions.has(admin)) sessions.set(admin, sessionOn(admin, log));
      return sessions.get(admin)!;
    },
    listenToSentinels: (sentinel, onFailover) => listenToSentinels(admins, sentinel, onFailover),
    askSentinels: (server, sentinel) => askSentinels(admins, server, sentinel),
  };
}
