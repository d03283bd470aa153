import { parseDatabase } from '@slotwise/placement';
import type { Command } from 'commander';
import { type Cli, define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { printable, replyLines } from '../views/reply.ts';
import { addDataOptions, type DataOptions, routerOptions } from './data-options.ts';

async function exec(
  cli: Cli,
  cluster: string,
  [name, ...args]: string[],
  { db }: DataOptions & { db?: number },
  command: Command,
): Promise<void> {
  if (/subscribe$/i.test(name!))
    throw badInput('A subscription is not one command. Use redis-cli through slotwise proxy.');
  const { connect } = await import('@slotwise/client');
  const client = await connect({
    ...(await routerOptions(cli, cluster, command)),
    name: 'slotwise exec',
    db,
    stringNumbers: true,
  });
  try {
    // In upper case, HGETALL gives a list as it does in redis-cli.
    const reply = await client.callBuffer(name!.trim().toUpperCase(), ...args);
    cli.out.show(printable(reply), replyLines);
  } finally {
    client.disconnect();
  }
}

export function addExecCommand(program: Command): void {
  const command = define(
    program,
    'exec <cluster> <command...>',
    'Run one Redis command on the node that has its keys',
    'exec cache HGETALL customer:42',
    'exec cache ZRANGEBYSCORE scores -inf 100',
    'exec cache --db 1 LLEN celery',
  ).option('--db <number>', 'the database, if it is not 0', (text) => parseDatabase(text));
  // Arguments such as -inf are the Redis command's.
  addDataOptions(command).allowUnknownOption().action(withCli(exec));
}
