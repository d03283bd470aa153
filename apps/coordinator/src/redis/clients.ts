import { exists, hasFlag } from '@ioredis/commands';
import { SlotwiseError } from '@slotwise/protocol';
import { poll } from '../model/runtime.ts';
import { systemRuntime } from '../model/system-runtime.ts';
import { COORDINATOR_USER, OPERATOR_USER, USER_PREFIX } from '../model/user-names.ts';
import type { ObservedClient } from '../model/seal.ts';
import type { Connection } from './connection.ts';

/** Below the default limit of a freeze, since the fence that undoes one has to wait its turn. */
const UNBLOCKING = { forMs: 3000, everyMs: 5 };

/** These have neither the `write` nor the `readonly` flag, or have it only on a subcommand. */
const OTHER_KEY_COMMANDS =
  /^((eval|evalsha|fcall)(_ro)?|multi|exec|watch|waitaof|wait|memory\|usage|(object|xgroup|xinfo)\|.*)$/;
/** These name no key, so they work as before on a sealed server. */
const KEYLESS_COMMANDS = /^(scan|keys|dbsize|randomkey|flushall|flushdb|swapdb|lolwut|NULL)$/;

/** A node may have ten thousand clients, so only these of the thirty fields of each are read. */
const FIELDS = ['id', 'addr', 'name', 'age', 'idle', 'flags', 'db', 'multi', 'cmd', 'user'] as const;
type Client = Record<(typeof FIELDS)[number], string>;

export async function listClients(admin: Connection): Promise<Client[]> {
  const lines = (await admin.call('CLIENT', 'LIST')).trim().split('\n');
  return lines.map((line) => {
    // Only spaces part the fields: a client's own name, such as `app=web,id=3`, may hold anything else.
    const spaced = ` ${line} `;
    const client = {} as Client;
    for (const field of FIELDS) {
      const at = spaced.indexOf(` ${field}=`);
      if (at < 0)
        throw new SlotwiseError('node-unsupported', `Node ${admin.node} lists clients without their ${field}.`);
      const start = at + field.length + 2;
      client[field] = spaced.slice(start, spaced.indexOf(' ', start));
    }
    return client;
  });
}

export function usesKeys(command: string): boolean {
  if (OTHER_KEY_COMMANDS.test(command)) return true;
  if (KEYLESS_COMMANDS.test(command) || command.includes('|')) return false;
  // A command that we do not know comes from a module, and most of those work on keys.
  return !exists(command) || hasFlag(command, 'write') || hasFlag(command, 'readonly');
}

function activityOf({ flags, name, cmd, multi }: Client): ObservedClient['activity'] {
  if (/[MS]/.test(flags) && !flags.includes('O')) return 'replica';
  if (/^sentinel-\w+-(cmd|pubsub)$/.test(name)) return 'sentinel';
  if (flags.includes('P') || /^s?publish$/.test(cmd)) return 'channels';
  return multi !== '-1' || usesKeys(cmd) ? 'keys' : 'other';
}

/** Before a server is sealed, the coordinator shares its login with others and is known by its connections' name. */
export const isOurs = ({ user, name }: Pick<Client, 'user' | 'name'>): boolean =>
  name === COORDINATOR_USER || (user.startsWith(USER_PREFIX) && user !== OPERATOR_USER);

/** Every connection to a server that is not Slotwise's own, with what it is doing. */
export const readOtherClients = (admin: Connection): Promise<ObservedClient[]> => listClients(admin).then(othersAmong);

export function othersAmong(clients: Client[]): ObservedClient[] {
  return clients
    .filter((client) => !isOurs(client))
    .map((client) => ({
      id: client.id,
      address: client.addr,
      name: client.name,
      user: client.user,
      database: Number(client.db),
      lastCommand: client.cmd === 'NULL' ? 'nothing' : client.cmd,
      activity: activityOf(client),
    }));
}

/** Closes these users' replication links. It spares a download by SYNC, such as that of `redis-cli --rdb`. */
export async function endPsyncLinks(admin: Connection, users: string[]): Promise<void> {
  const links = (await listClients(admin)).filter(
    ({ flags, user, cmd }) => flags.includes('S') && users.includes(user) && cmd !== 'sync',
  );
  await Promise.all(links.map(({ id }) => admin.call('CLIENT', 'KILL', 'ID', id)));
}

/**
 * Resolves once none of the chosen clients is blocked. Redis goes on serving a client that blocked before its user
 * lost its rights. One that is blocked in a module cannot be unblocked and may yet write, so it is waited for.
 */
export async function unblockClients(admin: Connection, isChosen: (client: Client) => boolean): Promise<void> {
  if ((await admin.info('clients')).blocked_clients === '0') return;
  let stuck: Client | undefined;
  await poll(systemRuntime, UNBLOCKING, async () => {
    const blocked = (await listClients(admin)).filter((client) => client.flags.includes('b') && isChosen(client));
    const answers = await Promise.all(blocked.map(({ id }) => admin.call('CLIENT', 'UNBLOCK', id, 'ERROR')));
    stuck = blocked.find((_, index) => answers[index] !== '1');
    return !stuck;
  });
  if (!stuck) return;
  throw new SlotwiseError(
    'node-unsupported',
    `Node ${admin.node} cannot unblock the client at ${stuck.addr}, whose ${stuck.cmd} may yet write.`,
  );
}
