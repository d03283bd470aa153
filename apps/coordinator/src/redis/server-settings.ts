import { randomBytes } from 'node:crypto';
import { parseAddress, publicAddress } from '../model/address.ts';
import { DIRECTIVES, type ServerSettings } from '../model/server-settings.ts';
import type { Server, ServerAddress } from '../model/servers.ts';
import { USER_PREFIX } from '../model/user-names.ts';
import type { Admins } from './admins.ts';
import { type Connection, ReplyError } from './connection.ts';
import { inOneWrite } from './one-write.ts';
import { readConfig, readDurability } from './persistence.ts';
import { readRenamedCommands } from './renamed-commands.ts';
import { becomeUser, signOut } from './sign-in.ts';
import { withoutBlock } from './write-block.ts';

export const modulesIn = (info: string): string[] =>
  Array.from(info.matchAll(/^module:name=([^,]+)/gm), ([, name]) => name!);

/**
 * Whether a server is a replica that no command has made one, so that it has `replicaof` in its file or on its command
 * line. After CONFIG RESETSTAT nobody can tell. `info` needs the replication and commandstats sections.
 */
export const startedAsReplica = (info: string): boolean =>
  /^role:(?!master)/m.test(info) && !/^cmdstat_(replicaof|slaveof|failover|config\|resetstat):calls=[1-9]/m.test(info);

async function readOn(admin: Connection, { advertise }: Server): Promise<ServerSettings> {
  const { username = 'default', tls } = admin.address;
  const [info, text, config, verdict, renamedCommands] = await inOneWrite(admin, () => [
    admin.info('server', 'clients', 'memory', 'persistence'),
    admin.call('INFO', 'replication', 'modules', 'commandstats'),
    readConfig(admin, DIRECTIVES),
    admin.call('ACL', 'DRYRUN', username, 'CONFIG', 'SET', 'replica-serve-stale-data', 'yes'),
    readRenamedCommands(admin),
  ]);
  return {
    address: publicAddress(admin.address),
    runId: info.run_id!,
    family: info.valkey_version ? 'Valkey' : 'Redis',
    version: info.valkey_version ?? info.redis_version!,
    config: withoutBlock(config),
    durability: await readDurability(admin, info),
    modules: modulesIn(text),
    renamedCommands,
    usedMemory: Number(info.used_memory),
    systemMemory: Number(info.total_system_memory),
    clients: Number(info.connected_clients),
    usesTls: tls || (advertise !== undefined && parseAddress(advertise, `node ${admin.node} (advertise)`).tls),
    startedAsReplica: startedAsReplica(text),
    loginMayConfigure: verdict === 'OK',
  };
}

/** A login need not have the right to read settings. They are then read as a user that is deleted straight afterwards. */
export async function readServerSettings(admins: Admins, server: ServerAddress): Promise<ServerSettings> {
  try {
    return await readOn(await admins.get(server), server);
  } catch (error) {
    if (!(error instanceof ReplyError) || error.code !== 'node-rights-missing') throw error;
  }
  const own = await admins.open(server);
  try {
    await becomeUser(own, `${USER_PREFIX}inspector-${randomBytes(6).toString('hex')}`);
    return await readOn(own, server).finally(() => signOut(own));
  } finally {
    own.close();
  }
}
