import { type NodeInput, type PlanRequest, strategyInputSchema } from '@slotwise/protocol';
import type { Command } from 'commander';
import { type Cli, define, withCli } from '../define-command.ts';
import { badInput, EXIT } from '../exit.ts';
import { migrate, planFor, type RunOptions, withPlanOptions, withRunOptions } from '../run-migration.ts';
import { repeatable, parseInlineYaml, listOf, nodeOf, pairOf, weightOf } from '../option-values.ts';
import { planLines } from '../views/plan.ts';
import { changesMapping, mappingAfter, type MappingOptions, withMappingOptions } from './mapping-options.ts';
import { withReplicaOption, withReplicas } from './replica-options.ts';

type Pair = { left: string; right: string };

interface ChangeOptions extends MappingOptions, Pick<PlanRequest, 'balanceBy' | 'reverse' | 'finish'> {
  add?: NodeInput[];
  passwordFrom?: string;
  addSpare?: string[];
  replica?: string[];
  remove?: string[];
  replace?: Pair[];
  weight?: Pair[];
  move?: Pair[];
  strategy?: string;
}

const withChangeOptions = (command: Command) =>
  withMappingOptions(
    withReplicaOption(command)
      .option('--add <id=address>', 'add a node; this and the next five options may be repeated', repeatable(nodeOf))
      .option('--add-spare <id>', 'add a spare', repeatable(listOf))
      .option('--remove <id>', 'remove a node', repeatable(listOf))
      .option(
        '--replace <old=new>',
        "give all of a node's slots to one that is added",
        repeatable(pairOf('--replace', 'n2=n5')),
      )
      .option('--weight <id=weight>', "change a node's weight; 0 drains it", repeatable(pairOf('--weight', 'n1=2')))
      .option('--move <slots=id>', 'move slots, such as 0-99,512=n2', repeatable(pairOf('--move', '0-99,512=n2')))
      .option('--password-from <source>', "env:NAME or file:NAME on the coordinator, for the added nodes' password")
      .option('--strategy <strategy>', 'a name such as ring, or settings such as {type: ring, virtualNodes: 500}')
      .option('--balance-by <measure>', 'even out slots, memory or traffic')
      .option('--reverse <migration>', 'undo a past migration')
      .option('--finish <migration>', 'move the rest of one that was aborted or failed'),
  );

/** The change that the options describe, or the id of a stored plan. */
async function changeOf(
  cli: Cli,
  name: string,
  options: ChangeOptions,
  planId: string | undefined,
): Promise<PlanRequest | string> {
  const { add, passwordFrom, addSpare, remove, replace, weight, move, balanceBy, reverse, finish } = options;
  const map = changesMapping(options) ? await cli.api.getMap({ name }) : undefined;
  const request = {
    keyMapping: map && mappingAfter(map.keyMapping, options),
    baseVersion: map?.version,
    addNodes:
      (add ?? options.replica) && withReplicas(add?.map((node) => ({ ...node, passwordFrom })) ?? [], options.replica),
    addSpares: addSpare,
    removeNodes: remove,
    replaceNodes: replace && Object.fromEntries(replace.map(({ left, right }) => [left, right])),
    weights: weight && Object.fromEntries(weight.map(({ left, right }) => [left, weightOf(right)])),
    moves: move?.map(({ left, right }) => ({ slots: left, to: right })),
    strategy: await parseInlineYaml('--strategy', options.strategy, strategyInputSchema),
    ...{ balanceBy, reverse, finish },
  };
  const hasChange = Object.values(request).some((part) => part !== undefined);
  if (hasChange === (planId === undefined)) return planId ?? request;
  throw badInput("Give either a change, such as --add or --balance-by slots, or a plan's id.");
}

export function addPlanCommands(program: Command): void {
  withPlanOptions(
    withChangeOptions(
      define(
        program,
        'plan <cluster> [plan]',
        'Preview a change, or show a stored plan; changes nothing',
        'plan cache --add n4=10.0.0.4:6379',
        'plan cache --balance-by memory',
        "plan app --spread '2=session:*'",
      ),
    ),
  ).action(
    withCli(async (cli, name: string, id: string | undefined, options: ChangeOptions & RunOptions) => {
      const plan = await planFor(cli, name, await changeOf(cli, name, options, id), options);
      if (!plan.startable) process.exitCode = EXIT.needsAttention;
      cli.out.show(plan, () => [
        ...planLines(plan),
        plan.startable && `To run it: slotwise migrate ${name} ${plan.id}`,
      ]);
    }),
  );

  withRunOptions(
    withChangeOptions(
      define(
        program,
        'migrate <cluster> [plan]',
        'Preview a change or a stored plan, ask, and run it',
        'migrate cache --add n4=10.0.0.4:6379 --rate 20MB',
        'migrate cache --move 0-99,512=n2 --from 02:00 --until 05:00 --detach',
      ),
    ),
  ).action(
    withCli(async (cli, name: string, id: string | undefined, options: ChangeOptions & RunOptions) =>
      migrate(cli, name, await changeOf(cli, name, options, id), options),
    ),
  );
}
