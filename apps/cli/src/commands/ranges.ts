import {
  diffTables,
  formatSlots,
  isOrdered,
  type KeyMapping,
  mergeRanges,
  moveRange,
  rangesOfTable,
  type SlotTable,
  splitRange,
} from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import type { Command } from 'commander';
import { type Cli, define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { table } from '../format.ts';
import { migrate, type RunOptions, withRunOptions } from '../run-migration.ts';

async function orderedTable({ api }: Cli, name: string): Promise<[KeyMapping, SlotTable]> {
  const map = await api.getMap({ name });
  if (isOrdered(map.keyMapping)) return [map.keyMapping, tableOf(map)];
  throw badInput(
    `Cluster ${name} maps keys by ${map.keyMapping.type}, which keeps no ranges together. To move slots: slotwise migrate ${name} --move 0-99=ID`,
  );
}

/** Migrates the slots that an edit of the present table gives another owner. */
async function edit(
  cli: Cli,
  name: string,
  options: RunOptions,
  edited: (mapping: KeyMapping, table: SlotTable) => SlotTable,
): Promise<void> {
  const [mapping, present] = await orderedTable(cli, name);
  const moves = diffTables(present, edited(mapping, present));
  if (moves.length === 0) throw badInput('That node holds the range already, so nothing would move.');
  await migrate(cli, name, { moves: moves.map(({ slots, to }) => ({ slots: formatSlots(slots), to })) }, options);
}

const boundOf = (text: string) => (text.trim() === '-' ? undefined : text);

export function addRangeCommands(program: Command): void {
  const group = program.command('range').description('Show and edit the ranges of a numeric or lexical cluster');

  define(group, 'list <cluster>', 'Show which node holds which ids or keys', 'range list users').action(
    withCli(async (cli, name: string) =>
      cli.out.show(rangesOfTable(...(await orderedTable(cli, name))), (rows) =>
        table(rows, {
          FROM: ({ from }) => String(from ?? '-'),
          'UP TO': ({ to }) => String(to ?? '-'),
          NODE: ({ node }) => node,
        }),
      ),
    ),
  );

  withRunOptions(
    define(
      group,
      'split <cluster> <at> <node>',
      'Cut a range, and give its upper part to a node',
      'range split users 750000 n3',
    ),
  ).action(
    withCli((cli, name: string, at: string, node: string, options: RunOptions) =>
      edit(cli, name, options, (mapping, present) => splitRange(mapping, present, at, node)),
    ),
  );

  withRunOptions(
    define(
      group,
      'merge <cluster> <at>',
      'Give the range that begins here to the node of the one below',
      'range merge users 750000',
    ),
  ).action(
    withCli((cli, name: string, at: string, options: RunOptions) =>
      edit(cli, name, options, (mapping, present) => mergeRanges(mapping, present, at)),
    ),
  );

  withRunOptions(
    define(
      group,
      'move <cluster> <start> <end> <node>',
      'Give a node the ids or keys from start up to but not including end; - leaves a side open',
      'range move users 250000 500000 n2',
      'range move users 1500000 - n3',
    ),
  ).action(
    withCli((cli, name: string, start: string, end: string, node: string, options: RunOptions) =>
      edit(cli, name, options, (mapping, present) =>
        moveRange(mapping, present, { from: boundOf(start), to: boundOf(end), node }),
      ),
    ),
  );
}
