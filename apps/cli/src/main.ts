#!/usr/bin/env node
// The server, the demo and the YAML reader are imported only by the commands that need them.
import { Command, CommanderError, Option } from 'commander';
import { version } from '../../../package.json' with { type: 'json' };
import { inCommandLineTerms } from './error-text.ts';
import { addAccessCommands } from './commands/access.ts';
import { addClusterCommands } from './commands/clusters.ts';
import { addCompareCommand } from './commands/compare.ts';
import { addDemoCommand, addServeCommand } from './commands/serve.ts';
import { addCoordinatorCommands } from './commands/coordinator.ts';
import { addDiagnosisCommands } from './commands/diagnosis.ts';
import { addBackupCommands } from './commands/backup.ts';
import { addClusterFileCommands } from './commands/apply-export.ts';
import { addImportCommands } from './commands/import.ts';
import { addKeyMappingCommands } from './commands/key-mapping.ts';
import { addMapCommands } from './commands/maps.ts';
import { addMigrationCommands } from './commands/migrations.ts';
import { addNodeCommands } from './commands/nodes.ts';
import { addPlanCommands } from './commands/plans.ts';
import { addExecCommand } from './commands/exec.ts';
import { addProxyCommand } from './commands/proxy.ts';
import { addRangeCommands } from './commands/ranges.ts';
import { addTrialCommands } from './commands/trial.ts';
import type { GlobalOptions } from './endpoint.ts';
import { EXIT, failureOf } from './exit.ts';
import { safeJson, Terminal } from './terminal.ts';

const GROUPS: Record<string, ((program: Command) => void)[]> = {
  'Run:': [addServeCommand, addProxyCommand, addExecCommand, addDemoCommand],
  'Change:': [
    addClusterFileCommands,
    addClusterCommands,
    addImportCommands,
    addTrialCommands,
    addKeyMappingCommands,
    addNodeCommands,
    addRangeCommands,
    addPlanCommands,
    addMigrationCommands,
  ],
  'Look:': [addDiagnosisCommands, addMapCommands, addCompareCommand],
  'Administer:': [addAccessCommands, addBackupCommands, addCoordinatorCommands],
};

const CLOSING_HELP = `
Examples:
  slotwise serve
  slotwise cluster create cache n1=10.0.0.1:6379 n2=10.0.0.2:6379 n3=10.0.0.3:6379
  slotwise node add cache n4=10.0.0.4:6379
  slotwise node add --help

Exit codes: 0 done, 1 failed or refused, 2 bad input, 3 something needs attention,
4 token refused, 5 coordinator unreachable.`;

const program = new Command('slotwise')
  .description('Shards plain Redis servers and reshards them live without losing a write')
  .version(version)
  .addOption(
    new Option('--url <url>', 'the coordinator, or several with commas between them')
      .default('http://127.0.0.1:7070')
      .env('SLOTWISE_URL'),
  )
  .option('--token <token>', 'the token; SLOTWISE_TOKEN or a file keeps it out of the process list')
  .option('--token-file <file>', 'a file that holds the token')
  .addOption(new Option('--ca <file>', "a private CA's PEM certificate, for an https URL").env('SLOTWISE_CA_FILE'))
  .option('--json', 'print the result as JSON')
  .configureHelp({ showGlobalOptions: true })
  .addHelpText('after', CLOSING_HELP)
  .exitOverride();

for (const [heading, adders] of Object.entries(GROUPS)) {
  program.commandsGroup(heading);
  for (const add of adders) add(program);
}

// A reader such as `head` may close the pipe early, which is not an error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
  if (program.args[0] !== 'serve' && program.args[0] !== 'proxy') process.exit();
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.badInput;
  } else {
    const { code, exitCode } = failureOf(error);
    const detail = inCommandLineTerms(error);
    if (program.opts<GlobalOptions>().json) process.stderr.write(`${safeJson({ code, detail })}\n`);
    else new Terminal(false).note(...detail.split('\n').map((line) => `slotwise: ${line}`));
    // Exit explicitly, since the failed command may have left a server or a timer running.
    process.stdout.write('', () => process.stderr.write('', () => process.exit(exitCode)));
  }
}
