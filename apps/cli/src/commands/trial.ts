import type { ClusterView } from '@slotwise/protocol';
import { type Command, Option } from 'commander';
import { type Cli, define, withCli } from '../define-command.ts';
import { mappingLines, trialLines } from '../views/trial.ts';

interface TrialOptions {
  start?: boolean;
  stop?: boolean;
  apply?: boolean;
  yes?: boolean;
}

async function trial(cli: Cli, name: string, options: TrialOptions): Promise<void> {
  const { api, out } = cli;
  if (options.start || options.stop) await api.updateCluster({ name, body: { trial: !options.stop } });
  let view = await api.getTrial({ name });
  if (options.apply && view.suggestsChange) {
    out.showPreview([...mappingLines(view), '']);
    await out.confirm(`Give cluster ${name} this key mapping? No key moves or is renamed.`, options);
    await api.updateCluster({ name, body: { keyMapping: view.suggestedKeyMapping } });
    view = await api.getTrial({ name });
  }
  out.show(view, () => trialLines(name, view));
}

/** Offers a trial to whoever has just adopted one server with its keys. It asks at a terminal, and otherwise says how. */
export async function offerTrial({ api, out }: Cli, cluster: ClusterView, { yes }: { yes?: boolean } = {}) {
  const { name, nodes } = cluster;
  if (cluster.trial || nodes.length > 1 || !(await api.getSlotLoad({ name })).keys.some(Boolean)) return;
  out.showPreview([
    '',
    'Queues, scripts and transactions that use keys without a common hash tag will fail with cross-slot.',
    'In a trial they run, and Slotwise proposes a key mapping that keeps them working after a split.',
  ]);
  const isAsked = process.stdin.isTTY && !yes && !out.json;
  if (isAsked && (await out.askYesNo('Begin a trial?'))) {
    await api.updateCluster({ name, body: { trial: true } });
    out.showPreview([`The trial has begun. Once your clients have run, see: slotwise trial ${name}`]);
  } else out.showPreview([`Begin one with: slotwise trial ${name} --start`]);
}

export function addTrialCommands(program: Command): void {
  define(
    program,
    'trial <cluster>',
    'Show the commands that a split would break, and a key mapping that covers them',
    'trial app --start',
    'trial app',
    'trial app --apply',
  )
    .addOption(new Option('--start', 'let commands over several slots run, and record them').conflicts('stop'))
    .option('--stop', 'refuse them again; the first split does this by itself')
    .option('--apply', 'take the proposed key mapping')
    .option('-y, --yes', 'do not ask')
    .action(withCli(trial));
}
