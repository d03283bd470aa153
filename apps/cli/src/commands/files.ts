import { existsSync } from 'node:fs';
import { type Backup, type NodeInput } from '@slotwise/protocol';
import type { Command } from 'commander';
import type { ApplyOptions } from '../apply/apply.ts';
import { type Cli, define, withCli } from '../define.ts';
import { badInput, EXIT } from '../exit.ts';
import { readJson, replaceFile } from '../files.ts';
import { counted, table } from '../format.ts';
import { withRunOptions } from '../migrating.ts';
import { safeJson } from '../terminal.ts';
import { each, nodeOf } from '../values.ts';
import { clusterLines } from '../views/cluster.ts';

/** Refuses to overwrite a file, which may hold passwords that an export lacks, or be the only other backup. */
function assertFree(file: string, { force }: { force?: boolean }): void {
  if (!force && existsSync(file)) throw badInput(`${file} exists. Give --force to replace it.`);
}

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
  assertFree(file, options);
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

export function addBackupCommands(program: Command): void {
  define(program, 'backup <file>', "Save the coordinator's state, node credentials included", 'backup slotwise.backup')
    .option('--force', 'replace the file if it exists')
    .action(
      withCli(async ({ api, out }, file: string, options: { force?: boolean }) => {
        if (file === '-') return void process.stdout.write(JSON.stringify(await api.getBackup({})));
        assertFree(file, options);
        const backup = await api.getBackup({});
        await replaceFile(file, JSON.stringify(backup));
        out.show({ file, createdAt: backup.createdAt, clusters: backup.clusters }, ({ clusters }) => [
          `Saved ${counted(clusters.length, 'cluster')} to ${file}. It holds node credentials: keep it secret.`,
        ]);
      }),
    );

  define(program, 'restore <file>', 'Bring back the clusters and tokens in a backup', 'restore slotwise.backup').action(
    withCli(async ({ api, out }, file: string) => {
      const report = await api.restoreBackup({ body: (await readJson(file)) as Backup });
      if (report.clusters.some(({ outcome }) => outcome === 'outdated')) process.exitCode = EXIT.needsAttention;
      out.show(report, ({ clusters, tokensRestored }) => [
        ...table(
          clusters,
          {
            CLUSTER: ({ name }) => name,
            MAP: ({ version }) => version,
            OUTCOME: ({ outcome }) => outcome,
            DETAIL: ({ detail }) => detail,
          },
          'The backup holds no cluster.',
        ),
        `Restored ${counted(tokensRestored, 'token')}.`,
      ]);
    }),
  );

  define(
    program,
    'catch-up <cluster>',
    'Bring a restored cluster up to date from the maps on its nodes',
    'catch-up cache --node n4=redis://:secret@10.0.0.4:6379',
  )
    .option('--node <id=address>', 'a node that joined or moved since the backup; may be repeated', each(nodeOf))
    .option('--password-from <source>', "env:NAME or file:NAME on the coordinator, for those nodes' password")
    .option('--force', 'go on although a node that may hold a yet newer map cannot be read')
    .action(
      withCli(
        async ({ api, out }, name: string, options: { node?: NodeInput[]; passwordFrom?: string; force?: boolean }) => {
          const nodes = options.node?.map((node) => ({ ...node, passwordFrom: options.passwordFrom }));
          out.show(await api.catchUp({ name, body: { nodes, force: options.force } }), clusterLines);
        },
      ),
    );
}
