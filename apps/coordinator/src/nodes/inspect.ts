import { SlotwiseError } from '@slotwise/protocol';
import { type Connection, fieldsOf, type Info, keyCount, ReplyError } from './connection.ts';
import { assertOurs, OUR_KEYS, readMapHead } from './stored-map.ts';

/** All that the coordinator runs with the operator's credentials. */
export const ADMIN_COMMANDS = [
  'acl|setuser',
  'acl|deluser',
  'acl|list',
  'acl|whoami',
  'acl|dryrun',
  'client|list',
  'client|unblock',
  'info',
  'ping',
  'eval',
  'get',
  'getrange',
  'set',
  'del',
  'exists',
  'publish',
  'scan',
  'randomkey',
  'type',
  'memory|usage',
  'dump',
  'restore',
];

const RIGHTS_PROBES = [
  ['ACL', 'SETUSER', 'x'],
  ['ACL', 'DELUSER', 'x'],
  ['ACL', 'LIST'],
  ['CLIENT', 'LIST'],
  ['CLIENT', 'UNBLOCK', 1],
  ['EVAL', '', 0],
  ['SET', OUR_KEYS[0]!, ''],
  ['DEL', OUR_KEYS[1]!],
  ['PUBLISH', 'slotwise:maps', ''],
  ['SCAN', 0],
  ['RANDOMKEY'],
  ['TYPE', 'x'],
  ['MEMORY', 'USAGE', 'x'],
  ['DUMP', 'x'],
  ['RESTORE', 'x', 0, ''],
];

export interface Inspection {
  runId: string;
  info: Info;
  /** In database 0, without ours. */
  keys: number;
  /** Such as "12 in database 3". */
  otherDatabases: string[];
}

/** Looks at a server without changing it, and throws unless it can be a node of this cluster, or of a new one. */
export async function inspect(admin: Connection, cluster?: { id: string; version: number }): Promise<Inspection> {
  const info = await admin.info();
  const unfit = (why: string) => new SlotwiseError('node-unsupported', `Node ${admin.node} ${why}.`);
  const mode = info.redis_mode ?? info.server_mode;
  if (mode !== 'standalone') throw unfit(`runs in ${mode} mode, and Slotwise shards plain standalone servers`);
  if (parseInt(info.redis_version!) < 7)
    throw unfit(`runs Redis ${info.redis_version}, and Slotwise needs 7.0 or later`);
  if (info.role !== 'master') throw unfit(`is a replica of ${info.master_host}:${info.master_port}; give the primary`);
  await assertRights(admin);
  assertOurs(admin.node, await readMapHead(admin), cluster);

  const otherDatabases = Object.keys(info)
    .filter((field) => /^db[1-9]\d*$/.test(field))
    .map((field) => `${fieldsOf(info[field]).keys} in database ${field.slice(2)}`);
  const keys = Math.max(0, keyCount(info) - Number(await admin.call('EXISTS', ...OUR_KEYS)));
  return { runId: info.run_id!, info, keys, otherDatabases };
}

async function assertRights(admin: Connection): Promise<void> {
  const user = await admin.call('ACL', 'WHOAMI');
  const verdicts = await Promise.all(
    RIGHTS_PROBES.map((probe) =>
      admin.call('ACL', 'DRYRUN', user, ...probe).catch((error) => {
        // A command that was renamed away, as hosted services do.
        if (error instanceof ReplyError && error.reply.includes('not found')) return error.reply;
        throw error;
      }),
    ),
  );
  const missing = verdicts.filter((verdict) => verdict !== 'OK');
  if (missing.length === 0) return;
  throw new SlotwiseError(
    'node-rights-missing',
    `The ACL user ${user} on node ${admin.node} lacks rights: ${missing.join('; ')}. ` +
      `It needs ~* &slotwise:* ${ADMIN_COMMANDS.map((command) => `+${command}`).join(' ')}`,
  );
}
