import { MAP_CHANNEL, MAP_KEY, RESERVED_PREFIX, SlotwiseError } from '@slotwise/protocol';
import { type Argument, type Connection, ReplyError } from './connection.ts';
import { inOneWrite } from './one-write.ts';

/** All that the coordinator runs with the operator's credentials, each with arguments to try it on. */
const ADMIN_COMMANDS: Record<string, Argument[]> = {
  'acl|setuser': ['x'],
  'acl|deluser': ['x'],
  'acl|list': [],
  'acl|whoami': [],
  'acl|dryrun': ['x', 'x'],
  'client|list': [],
  'client|unblock': [1],
  info: [],
  eval: ['', 1, MAP_KEY],
  get: [MAP_KEY],
  getrange: [MAP_KEY, 0, 0],
  set: [MAP_KEY, ''],
  del: [MAP_KEY],
  dump: [MAP_KEY],
  restore: [MAP_KEY, 0, ''],
  publish: [MAP_CHANNEL, ''],
  scan: [0],
  exists: ['x'],
  type: ['x'],
  'memory|usage': ['x'],
};

const LEAST_RULES = [
  `~${RESERVED_PREFIX}* %R~* &${RESERVED_PREFIX}*`,
  ...Object.keys(ADMIN_COMMANDS).map((command) => `+${command}`),
].join(' ');

/** Adds to a refusal for want of rights all the rules that are needed, so that one attempt is enough. */
export function withRules(error: unknown): Error {
  if (!(error instanceof SlotwiseError) || error.code !== 'node-rights-missing') return error as Error;
  return new SlotwiseError(error.code, `${error.message} It needs ${LEAST_RULES}`);
}

export async function assertRights(admin: Connection): Promise<void> {
  try {
    const user = await admin.whoAmI();
    const verdicts = await inOneWrite(admin, () =>
      Object.entries(ADMIN_COMMANDS).map(([command, args]) =>
        admin.call('ACL', 'DRYRUN', user, ...command.split('|'), ...args).catch((error) => {
          // A command that was renamed away, as hosted services do.
          if (error instanceof ReplyError && error.reply.includes('not found')) return error.reply;
          throw error;
        }),
      ),
    );
    const missing = [...new Set(verdicts)].filter((verdict) => verdict !== 'OK');
    if (missing.length === 0) return;
    const message = `The ACL user ${user} on node ${admin.node} lacks rights: ${missing.join('; ')}.`;
    throw new SlotwiseError('node-rights-missing', message);
  } catch (error) {
    throw withRules(error);
  }
}
