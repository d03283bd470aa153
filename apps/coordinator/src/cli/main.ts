#!/usr/bin/env node
import { Command } from 'commander';
import type { DemoOptions } from '../demo/demo.ts';
import type { ServeOptions } from './serve.ts';

const program = new Command('slotwise');

program
  .command('serve')
  .option('--port <port>', 'port', Number, 7070)
  .option('--host <host>', 'address to listen on', '127.0.0.1')
  .option('--data <dir>', 'data folder', 'slotwise-data')
  .option('--log-level <level>', 'log level', process.env.SLOTWISE_LOG_LEVEL ?? 'info')
  .action(async (options: ServeOptions) => (await import('./serve.ts')).serve(options));

program
  .command('demo')
  .description('Run four Redis servers and a coordinator on loopback, and add a node under checked traffic')
  .option('--once', 'add the fourth node, print what happened and exit')
  .option('--keys <count>', 'how many customers to load', '200,000')
  .action(async (options: DemoOptions) => (await import('../demo/demo.ts')).demo(options));

await program.parseAsync().catch((error: Error) => {
  console.error(`slotwise: ${error.message}`);
  process.exit(1);
});
