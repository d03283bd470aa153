// Finds the commands that `rename-command` has renamed or removed. No server tells their new names.
import { encodeCommand } from '@slotwise/resp';
import type { Connection } from './connection.ts';

/** Besides writes, a primary sends these to its replicas. */
const STREAM_COMMANDS = ['multi', 'exec', 'select', 'publish', 'spublish'];

/** Those of the commands that the server does not know by these names. Every login that Slotwise takes may ask this. */
export async function unknownCommands(admin: Connection, commands: string[]): Promise<string[]> {
  const questions = commands.map((command) => encodeCommand('ACL', 'DRYRUN', 'default', command));
  const replies = String(await admin.send(Buffer.concat(questions), commands.length));
  return Array.from(replies.matchAll(/^-ERR Command '(\S+)' not found/gm), ([, command]) => command!);
}

/** Commands are renamed only when a server starts, so they are looked up once on a connection. */
const renamedOn = new WeakMap<Connection, string[]>();

/** The unknown ones among the commands that a replication stream can hold. It needs the right to run ACL CAT. */
export async function readRenamedCommands(admin: Connection): Promise<string[]> {
  if (!renamedOn.has(admin)) {
    const writes = (await admin.call<string[]>('ACL', 'CAT', 'write')).map((name) => name.split('|')[0]!);
    renamedOn.set(admin, await unknownCommands(admin, [...new Set([...writes, ...STREAM_COMMANDS])].sort()));
  }
  return renamedOn.get(admin)!;
}
