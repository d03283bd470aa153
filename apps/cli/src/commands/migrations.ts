import { type Migration, SlotwiseError } from '@slotwise/protocol';
import type { Command } from 'commander';
import { type Cli, readAllPages, define, withCli } from '../define-command.ts';
import { follow, type RunOptions, windowOf, withWindowOptions } from '../run-migration.ts';
import { numberIn, rateOf } from '../option-values.ts';
import { migrationLines, migrationListLines } from '../views/migration.ts';

type Action = (cli: Cli, which: { name: string; id: string }) => Promise<Migration>;

const ACTIONS: Record<string, [summary: string, Action]> = {
  show: ['Show a migration, with its report once it has ended', ({ api }, which) => api.getMigration(which)],
  watch: ['Follow a migration to its end', async (cli, which) => follow(cli, await cli.api.getMigration(which))],
  pause: ['Pause a migration', ({ api }, which) => api.pauseMigration(which)],
  abort: ['Abort a migration; slots already committed stay moved', ({ api }, which) => api.abortMigration(which)],
};

async function runAction(cli: Cli, name: string, given: string | undefined, action: Action): Promise<void> {
  const id = given ?? (await cli.api.listMigrations({ name, query: { limit: 1 } })).items[0]?.id;
  if (id === undefined) throw new SlotwiseError('not-found', `Cluster ${name} has had no migration.`);
  cli.out.show(await action(cli, { name, id }), migrationLines);
}

export function addMigrationCommands(program: Command): void {
  const group = program.command('migration').description('Follow and steer migrations; without an id, the latest');

  define(group, 'list <cluster>', 'List migrations, newest first', 'migration list cache')
    .option('--limit <count>', 'how many', numberIn('--limit', 1), 20)
    .action(
      withCli(async ({ api, out }, name: string, { limit }: { limit: number }) =>
        out.show(await readAllPages((query) => api.listMigrations({ name, query }), limit), migrationListLines),
      ),
    );

  for (const [verb, [summary, action]] of Object.entries(ACTIONS)) {
    define(group, `${verb} <cluster> [id]`, summary, `migration ${verb} cache`).action(
      withCli((cli, name: string, id: string | undefined) => runAction(cli, name, id, action)),
    );
  }

  withWindowOptions(
    define(
      group,
      'resume <cluster> [id]',
      'Resume a paused migration, at once or in a time window',
      'migration resume cache',
      'migration resume cache --from 02:00 --until 05:00',
    ),
  ).action(
    withCli((cli, name: string, id: string | undefined, options: RunOptions) => {
      const body = { window: windowOf(options) };
      return runAction(cli, name, id, ({ api }, which) => api.resumeMigration({ ...which, body }));
    }),
  );

  define(group, 'throttle <cluster> [id]', "Change a migration's rate", 'migration throttle cache --rate 5MB')
    .requiredOption('--rate <bytes>', 'bytes a second, such as 20MB, or `none`')
    .action(
      withCli((cli, name: string, id: string | undefined, { rate }: { rate: string }) => {
        const body = { maxBytesPerSecond: /^none$/i.test(rate) ? null : rateOf(rate) };
        return runAction(cli, name, id, ({ api }, which) => api.throttleMigration({ ...which, body }));
      }),
    );
}
