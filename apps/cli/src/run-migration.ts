import { setTimeout as sleep } from 'node:timers/promises';
import {
  changesNothing,
  hasEnded,
  isOutage,
  type Migration,
  type Plan,
  type PlanRequest,
  SlotwiseError,
} from '@slotwise/protocol';
import type { Command } from 'commander';
import { type AcceptOptions, withAcceptOption } from './checks.ts';
import type { Cli } from './define-command.ts';
import { EXIT } from './exit.ts';
import { escapeControls } from './terminal.ts';
import { timeOf, numberIn, rateOf } from './option-values.ts';
import { migrationLines, progressText } from './views/migration.ts';
import { planLines } from './views/plan.ts';

export interface RunOptions extends AcceptOptions {
  mover?: PlanRequest['mover'];
  yes?: boolean;
  detach?: boolean;
  rate?: number;
  verify?: Migration['verify'];
  maxFreeze?: number;
  from?: string;
  until?: string;
}

const POLL_MS = 200;
/** A migration survives a restart of the coordinator, so the command keeps watching through an outage this long. */
const TOLERATED_OUTAGE_MS = 60_000;

export const withPlanOptions = (command: Command): Command =>
  withAcceptOption(command).option(
    '--mover <name>',
    '`auto` uses the replication stream where that is safe; `scan` never forks a source',
  );

export const withWindowOptions = (command: Command): Command =>
  command
    .option('--from <time>', 'stay queued until then, such as 02:00 or 2030-01-31T02:00Z')
    .option('--until <time>', 'pause then');

export function windowOf(options: Pick<RunOptions, 'from' | 'until'>): Migration['window'] {
  if (options.from === undefined && options.until === undefined) return undefined;
  const from = options.from === undefined ? new Date().toISOString() : timeOf(options.from);
  return { from, until: options.until === undefined ? undefined : timeOf(options.until, new Date(from)) };
}

export const withRunOptions = (command: Command): Command =>
  withWindowOptions(withPlanOptions(command))
    .option('-y, --yes', 'do not ask')
    .option('--detach', 'start the migration and return')
    .option('--rate <bytes>', 'copy no faster than this a second, such as 20MB', rateOf)
    .option('--verify <amount>', 'compare a `sample` of values before each freeze, or the `full` set')
    .option('--max-freeze <ms>', 'undo a freeze that lasts longer', numberIn('--max-freeze', 10, 60_000));

/** Asks, starts the plan and, unless detached, follows it to its end. */
export async function runPlan(cli: Cli, plan: Plan, options: RunOptions): Promise<Migration> {
  const window = windowOf(options);
  if (!plan.startable) throw new SlotwiseError('plan-not-startable', 'A check failed, so this plan cannot start.');
  await cli.out.confirm('Start this migration?', options);
  const migration = await cli.api.startMigration({
    name: plan.cluster,
    body: {
      planId: plan.id,
      maxBytesPerSecond: options.rate,
      verify: options.verify,
      maxFreezeMs: options.maxFreeze,
      window,
    },
  });
  return options.detach ? migration : follow(cli, migration);
}

/** Plans a change, or reads the stored plan with that id. `--accept` and `--mover` make a stored plan again. */
export function planFor(
  { api }: Cli,
  name: string,
  change: PlanRequest | string,
  { accept, mover }: RunOptions,
): Promise<Plan> {
  if (typeof change !== 'string') return api.createPlan({ name, body: { ...change, accept, mover } });
  return accept || mover
    ? api.createPlan({ name, body: { recheck: change, accept, mover } })
    : api.getPlan({ name, id: change });
}

export async function migrate(
  cli: Cli,
  name: string,
  change: PlanRequest | string,
  options: RunOptions,
): Promise<void> {
  const plan = await planFor(cli, name, change, options);
  if (changesNothing(plan))
    return cli.out.show(plan, () => [`Cluster ${name} is already as asked. Nothing to change.`]);
  cli.out.showPreview([...planLines(plan), '']);
  cli.out.show(await runPlan(cli, plan, options), migrationLines);
}

/** Shows progress as a bar on a terminal, and otherwise as a line for each step. */
async function openProgress({ out }: Cli): Promise<{ update(migration: Migration): void; stop(): void }> {
  if (process.stderr.isTTY) {
    const { SingleBar, Presets } = (await import('cli-progress')).default;
    const bar = new SingleBar({ format: '{bar} {text}', barsize: 24, linewrap: true }, Presets.shades_classic);
    bar.start(1, 0, { text: '' });
    return {
      update: (migration) => bar.update(migration.progress, { text: escapeControls(progressText(migration)) }),
      stop: () => bar.stop(),
    };
  }
  // A reason for waiting may come and go many times a second, so each is told once in a step.
  let step = '';
  const told = new Set<string | undefined>();
  const update = (migration: Migration) => {
    const now = `${migration.state} ${Math.floor(migration.progress * 10)}`;
    if (now !== step) told.clear();
    if (!told.has(migration.waitingFor)) out.note(progressText(migration));
    told.add(migration.waitingFor).add(undefined);
    step = now;
  };
  return { update, stop() {} };
}

/** Shows a migration's progress until it ends, and sets the exit code unless it completes and cleans up. */
export async function follow(cli: Cli, started: Migration): Promise<Migration> {
  const { cluster: name, id } = started;
  const progress = await openProgress(cli);
  const leave = () => {
    progress.stop();
    cli.out.note(`The migration goes on. To stop it: slotwise migration abort ${name} ${id}`);
    process.exit(130);
  };
  process.once('SIGINT', leave);
  let migration = started;
  try {
    for (let heardAt = Date.now(), pause = 10; !hasEnded(migration); pause = Math.min(POLL_MS, pause * 1.5)) {
      await sleep(pause);
      try {
        migration = await cli.api.getMigration({ name, id });
        heardAt = Date.now();
        progress.update(migration);
      } catch (error) {
        if (!isOutage(error) || Date.now() - heardAt > TOLERATED_OUTAGE_MS) throw error;
      }
    }
  } finally {
    progress.stop();
    process.off('SIGINT', leave);
  }
  if (migration.state !== 'completed') process.exitCode = EXIT.failed;
  else if (migration.report?.notCleanedUp?.length) process.exitCode = EXIT.needsAttention;
  return migration;
}
