import { exists, hasFlag } from '@ioredis/commands';

/** The facts about a command name, which are worked out once and cached. */
export interface Command {
  /** The name in lower case. */
  name: string;
  /**
   * The name as the caller wrote it. ioredis converts objects and replies only for names in lower case, and so do we.
   */
  spelling: string;
  /** The name as a RESP bulk string, without the final line end. */
  encoded: string;
  /** Whether it changes nothing, and so may be sent twice. */
  readOnly: boolean;
  /** Whether it only needs routing by its first argument. The dispatcher fills this in on first use. */
  plain: boolean | undefined;
}

const MAX_CACHED_COMMANDS = 4096;
const UNFLAGGED_READS = new Set(['ping', 'echo', 'time', 'info', 'command', 'pubsub', 'object', 'xinfo', 'memory']);
const commands = new Map<string, Command>();

/** ioredis's command table is a plain object, so `exists` alone would take "constructor" for a command. */
export const isKnown = (name: string): boolean => !(name in Object.prototype) && exists(name);

export function commandNamed(spelling: string): Command {
  let command = commands.get(spelling);
  if (command) return command;
  const name = spelling.toLowerCase();
  command = {
    name,
    spelling,
    encoded: `\r\n$${Buffer.byteLength(spelling)}\r\n${spelling}`,
    readOnly: UNFLAGGED_READS.has(name) || (isKnown(name) && hasFlag(name, 'readonly')),
    plain: undefined,
  };
  if (commands.size < MAX_CACHED_COMMANDS) commands.set(spelling, command);
  return command;
}
