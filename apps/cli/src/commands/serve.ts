import { DEFAULT_DATA_DIR } from '@slotwise/coordinator/admin-token';
import type { ServeOptions } from '@slotwise/coordinator/serve';
import { type Command, Option } from 'commander';
import { define } from '../define-command.ts';
import type { DemoOptions } from '../demo/demo.ts';
import { repeatable, listOf } from '../option-values.ts';
import { addListenOptions } from './listen-options.ts';

export function addServeCommand(program: Command): void {
  const command = define(
    program,
    'serve',
    'Run the coordinator and its console',
    'serve --data /var/lib/slotwise',
    'serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem',
    'serve --database postgres://slotwise@db/slotwise',
  );
  addListenOptions(command, 7070)
    .option('--data <dir>', 'the folder for its SQLite file and admin token', DEFAULT_DATA_DIR)
    .addOption(
      new Option('--database <url>', 'a PostgreSQL database to share with other coordinators, in place of SQLite').env(
        'SLOTWISE_DATABASE',
      ),
    )
    .option('--advertise <url>', 'where the other coordinators reach this one; by default its own host and port')
    .option('--allow-host <name>', 'also answer to this name; may be repeated', repeatable(listOf))
    .option('--trust-proxy <address>', 'trust X-Forwarded headers from this address or CIDR range', repeatable(listOf))
    .action(async (_, command: Command) =>
      (await import('@slotwise/coordinator/serve')).serve(command.optsWithGlobals<ServeOptions>()),
    );
}

export function addDemoCommand(program: Command): void {
  define(
    program,
    'demo',
    'Run four Redis servers and a coordinator on loopback, and add a node under checked traffic',
    'demo',
    'demo --once --keys 2000000',
  )
    .option('--once', 'add the fourth node, print what happened and exit')
    .option('--keys <count>', 'how many customers to load', '200,000')
    .action(async (options: DemoOptions) => (await import('../demo/demo.ts')).demo(options));
}
