import { type KeyGroups, type KeyMapping, parseDatabase, spreadOf, withGroups, withSpread } from '@slotwise/placement';
import { isSplit } from '@slotwise/protocol';
import type { Command } from 'commander';
import { type Cli, define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { migrate, type RunOptions, withRunOptions } from '../run-migration.ts';
import { databaseLines } from '../views/databases.ts';
import { groupLines } from '../views/trial.ts';

/** Changes a mapping at once and gives true, or else previews and runs a plan. */
async function change(cli: Cli, name: string, wanted: KeyMapping, takesPlan: boolean, options: RunOptions) {
  // A request without `spread` would keep the present one.
  const keyMapping = { ...wanted, spread: spreadOf(wanted) };
  await (takesPlan
    ? migrate(cli, name, { keyMapping }, options)
    : cli.api.updateCluster({ name, body: { keyMapping } }));
  return !takesPlan;
}

async function editGroups(cli: Cli, name: string, options: RunOptions, edit: (groups: KeyGroups) => KeyGroups) {
  const cluster = await cli.api.getCluster({ name });
  const wanted = withGroups(cluster.keyMapping, edit(cluster.keyMapping.groups ?? {}));
  if (await change(cli, name, wanted, isSplit(cluster), options)) cli.out.show(wanted.groups ?? {}, groupLines);
}

/** Gives a database's new patterns from its present ones. Both are undefined where it is not listed. */
type DatabaseEdit = (present: string[] | undefined, db: number) => string[] | undefined | Promise<undefined>;

async function editDatabase(cli: Cli, name: string, number: string, options: RunOptions, edit: DatabaseEdit) {
  const db = parseDatabase(number);
  const present = spreadOf((await cli.api.getCluster({ name })).keyMapping)[db];
  const patterns = await edit(present, db);
  // The edit may have waited for an answer, so the rest of the mapping is read afterwards.
  const cluster = await cli.api.getCluster({ name });
  const { [db]: _former, ...others } = spreadOf(cluster.keyMapping);
  const wanted = withSpread(cluster.keyMapping, patterns ? { ...others, [db]: patterns } : others);
  // Listing or unlisting a database moves no key.
  const takesPlan = isSplit(cluster) && present !== undefined && patterns !== undefined;
  if (await change(cli, name, wanted, takesPlan, options))
    cli.out.show(await cli.api.listDatabases({ name }), databaseLines);
}

function listed(name: string, db: number, patterns: string[] | undefined): string[] {
  if (patterns) return patterns;
  throw badInput(`Cluster ${name} does not list database ${db}. To list it: slotwise database add ${name} ${db}`);
}

function addDatabaseCommands(program: Command): void {
  const group = program
    .command('database')
    .description('List numbered databases, and choose the keys that each spreads');
  const defineEdit = (
    [usage, summary, ...examples]: [string, string, ...string[]],
    editOf: (name: string, given: string[]) => DatabaseEdit,
  ) =>
    define(group, usage, summary, ...examples).action(
      withCli((cli, name: string, db: string, given: string[], options: RunOptions) =>
        editDatabase(cli, name, db, options, editOf(name, given)),
      ),
    );

  define(group, 'list <cluster>', "List a cluster's databases, with their homes and sizes", 'database list app').action(
    withCli(async ({ api, out }, name: string) => out.show(await api.listDatabases({ name }), databaseLines)),
  );

  defineEdit(
    [
      'add <cluster> <db> [patterns...]',
      'List one more database, whole unless it is given patterns',
      'database add app 3',
    ],
    (name, given) => (present, db) => {
      if (!present) return given;
      throw badInput(`Cluster ${name} lists database ${db} already. Change its patterns with: slotwise database set`);
    },
  );

  withRunOptions(
    defineEdit(
      ['spread <cluster> <db> <patterns...>', 'Spread the keys that match, too', "database spread app 2 'user:*'"],
      (name, given) => (present, db) => {
        if (!present?.includes('*')) return [...listed(name, db, present), ...given];
        throw badInput(`Database ${db} spreads every key already. To spread fewer, use: slotwise database set`);
      },
    ),
  );

  withRunOptions(
    defineEdit(
      [
        'set <cluster> <db> [patterns...]',
        "Replace a database's patterns; with none, it is whole",
        "database set app 0 'cache:*' 'session:*'",
        'database set app 1',
      ],
      (name, given) => (present, db) => listed(name, db, present) && given,
    ),
  );

  define(group, 'remove <cluster> <db>', 'Stop listing a database; no key is deleted', 'database remove app 3')
    .option('-y, --yes', 'do not ask')
    .action(
      withCli((cli, name: string, number: string, options: RunOptions) =>
        editDatabase(cli, name, number, options, async (present, db) => {
          if (db === 0) throw badInput('Database 0 is always listed.');
          if (!present) throw badInput(`Cluster ${name} does not list database ${db}.`);
          await cli.out.confirm(`Stop listing database ${db}? Clients of ${name} can no longer use it.`, options);
          return undefined;
        }),
      ),
    );
}

function addGroupCommands(program: Command): void {
  const group = program.command('group').description('Keep keys in one slot under their present names');

  define(group, 'list <cluster>', "List a cluster's key groups", 'group list app').action(
    withCli(async ({ api, out }, name: string) =>
      out.show((await api.getCluster({ name })).keyMapping.groups ?? {}, groupLines),
    ),
  );

  withRunOptions(
    define(
      group,
      'set <cluster> <group> <patterns...>',
      'Add a group, or replace its patterns',
      "group set app jobs 'bull:*'",
    ),
  ).action(
    withCli((cli, name: string, group: string, patterns: string[], options: RunOptions) =>
      editGroups(cli, name, options, (groups) => ({ ...groups, [group.trim()]: patterns })),
    ),
  );

  withRunOptions(
    define(group, 'remove <cluster> <group>', 'Remove a group; its keys stay', 'group remove app jobs'),
  ).action(
    withCli((cli, name: string, group: string, options: RunOptions) =>
      editGroups(cli, name, options, (groups) => {
        if (!Object.hasOwn(groups, group.trim())) throw badInput(`Cluster ${name} has no key group named ${group}.`);
        return Object.fromEntries(Object.entries(groups).filter(([each]) => each !== group.trim()));
      }),
    ),
  );
}

export function addKeyMappingCommands(program: Command): void {
  addDatabaseCommands(program);
  addGroupCommands(program);
}
