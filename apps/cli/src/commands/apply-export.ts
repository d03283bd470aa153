import { replaceFile } from '@slotwise/router/replace-file';
import type { Command } from 'commander';
import type { ApplyOptions } from '../apply/apply.ts';
import { type Cli, define, withCli } from '../define-command.ts';
import { assertMayWrite } from '../files.ts';
import { withRunOptions } from '../run-migration.ts';
import { safeJson } from '../terminal.ts';

async function exportCluster(
  cli: Cli,
  name: string,
  file: string | undefined,
  options: { slots?: boolean; force?: boolean },
) {
  const { describeCluster, toYaml } = await import('../apply/cluster-file.ts');
  const map = options.slots ? await cli.api.getMap({ name }) : undefined;
  const description = describeCluster(await cli.api.getCluster({ name }), map);
  const text = cli.out.json || /\.json$/i.test(file ?? '') ? `${safeJson(description, 2)}\n` : toYaml(description);
  if (file === undefined || file === '-') return void process.stdout.write(text);
  assertMayWrite(file, options);
  await replaceFile(file, text);
  cli.out.show({ file }, () => [`Cluster ${name} is written to ${file}.`]);
}

export function addClusterFileCommands(program: Command): void {
  withRunOptions(
    define(
      program,
      'apply <file>',
      'Make a cluster as a YAML or JSON file says: show the difference, ask, and migrate',
      'apply cluster.yaml',
      'apply cluster.yaml --dry-run',
    ).option('--dry-run', 'only show the difference, and exit with 3 if there is one'),
  ).action(
    withCli(async (cli, file: string, options: ApplyOptions) =>
      (await import('../apply/apply.ts')).apply(cli, file, options),
    ),
  );

  define(
    program,
    'export <cluster> [file]',
    'Write the file that apply reads, without passwords',
    'export cache cluster.yaml',
  )
    .option('--slots', "pin each node's present slots")
    .option('--force', 'replace the file if it exists')
    .action(withCli(exportCluster));
}
