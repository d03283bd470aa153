import type { Backup, NodeInput } from '@slotwise/protocol';
import { replaceFile } from '@slotwise/router/replace-file';
import type { Command } from 'commander';
import { define, withCli } from '../define-command.ts';
import { EXIT } from '../exit.ts';
import { assertMayWrite, readJson } from '../files.ts';
import { counted, table } from '../format.ts';
import { repeatable, nodeOf } from '../option-values.ts';
import { clusterLines } from '../views/cluster.ts';

export function addBackupCommands(program: Command): void {
  define(program, 'backup <file>', "Save the coordinator's state, node credentials included", 'backup slotwise.backup')
    .option('--force', 'replace the file if it exists')
    .action(
      withCli(async ({ api, out }, file: string, options: { force?: boolean }) => {
        if (file === '-') return void process.stdout.write(JSON.stringify(await api.getBackup({})));
        assertMayWrite(file, options);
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
    .option('--node <id=address>', 'a node that joined or moved since the backup; may be repeated', repeatable(nodeOf))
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
