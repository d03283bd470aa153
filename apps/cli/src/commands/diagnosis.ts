import { planRequestSchema, type Repair, SlotwiseError } from '@slotwise/protocol';
import type { Command } from 'commander';
import { type Cli, readAllPages, define, withCli } from '../define-command.ts';
import { badInput, EXIT } from '../exit.ts';
import { counted, whole } from '../format.ts';
import { migrate, type RunOptions, withRunOptions } from '../run-migration.ts';
import { clientLines, findingLines, historyLines, hotSpotLines, loadLines, strayLines } from '../views/diagnosis.ts';

type DoctorOptions = RunOptions & { fix?: string; acknowledge?: string; reopen?: string };

async function doctor(cli: Cli, name: string, options: DoctorOptions): Promise<void> {
  if (options.acknowledge) await cli.api.acknowledgeFinding({ name, id: options.acknowledge.trim().toLowerCase() });
  if (options.reopen) await cli.api.reopenFinding({ name, id: options.reopen.trim().toLowerCase() });
  const diagnosis = await cli.api.diagnose({ name });
  const { findings } = diagnosis;
  if (options.fix) {
    const plan = findings.find((finding) => finding.code === options.fix && finding.plan)?.plan;
    if (!plan) throw new SlotwiseError('not-found', `Cluster ${name} has no finding ${options.fix} with a ready plan.`);
    return migrate(cli, name, planRequestSchema.parse(plan), options);
  }
  if (findings.some(({ severity }) => severity !== 'info')) process.exitCode = EXIT.needsAttention;
  cli.out.show(diagnosis, () => findingLines(name, diagnosis));
}

async function check({ api, out }: Cli, name: string, options: Repair & { repair?: boolean; yes?: boolean }) {
  const { strays, repair } = options;
  if (!repair) {
    if (strays) throw badInput('--strays goes with --repair.');
    const report = await api.checkCluster({ name });
    if (report.strays > 0 || report.nodes.some(({ error }) => error)) process.exitCode = EXIT.needsAttention;
    return out.show(report, strayLines);
  }
  if (strays) await out.confirm(`A stray key may be the only copy of its value. Go on with ${strays}?`, options);
  const report = await api.repairCluster({ name, body: { strays } });
  if (report.remaining > 0) process.exitCode = EXIT.needsAttention;
  out.show(report, ({ deleted, restored, remaining, examples }) => [
    `Deleted ${counted(deleted, 'stray')} and restored ${whole(restored)} to their owners.`,
    remaining > 0 && `Left ${whole(remaining)} for --strays to decide, such as ${examples.slice(0, 3).join(', ')}.`,
  ]);
}

export function addDiagnosisCommands(program: Command): void {
  withRunOptions(
    define(program, 'doctor <cluster>', 'Say what is wrong, with evidence and a remedy', 'doctor cache')
      .option('--fix <code>', "preview and run a finding's ready plan, with the options below")
      .option('--acknowledge <id>', 'mark a finding as needing no action, until its facts change')
      .option('--reopen <id>', 'withdraw an acknowledgement'),
  ).action(withCli(doctor));

  define(
    program,
    'check <cluster>',
    'Scan every node for keys that it does not own',
    'check cache',
    'check cache --repair',
  )
    .option('--repair', 'delete the strays that are exact copies of what the owner has')
    .option(
      '--strays <action>',
      'restore-missing moves a stray to its owner if the key is missing there; delete deletes every stray',
    )
    .option('-y, --yes', 'do not ask')
    .action(withCli(check));

  define(program, 'load <cluster>', 'Show the fullest slots and the biggest keys', 'load cache').action(
    withCli(async ({ api, out }, name: string) => out.show(await api.getSlotLoad({ name }), loadLines)),
  );
  define(program, 'hot <cluster>', 'Show the busiest keys and slots', 'hot cache').action(
    withCli(async ({ api, out }, name: string) => out.show(await api.getHotSpots({ name }), hotSpotLines)),
  );
  define(program, 'history <cluster>', "Show each node's recent figures", 'history cache --json').action(
    withCli(async ({ api, out }, name: string) => out.show(await api.getHistory({ name }), historyLines)),
  );
  define(
    program,
    'clients <cluster>',
    'List the connected SDKs, connectors and proxies, with their map version and lag',
    'clients cache',
  ).action(
    withCli(async ({ api, out }, name: string) =>
      out.show(await readAllPages((query) => api.listClients({ name, query })), clientLines),
    ),
  );
}
