import type { SlotMove } from '@slotwise/placement';
import { MAP_CHANNEL } from '@slotwise/protocol';
import { sleep } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import type { Newcomers } from '../../redis/newcomers.ts';
import { librariesOf } from '../../redis/libraries.ts';
import { nodeOf } from '../../model/cluster.ts';
import { assertRoomForCopy } from '../copy/memory-guard.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import type { MigrationPort } from '../../controller/task-ports.ts';
import type { Throttle } from '../throttle.ts';
import { sweepTarget } from './settle-nodes.ts';

const SUBSCRIBER_WAIT_MS = 2000;

/** Publishes the plan's new nodes with no slots, so that clients connect well before they need to. */
export async function admitNodes(job: MigrationPort, newcomers: Newcomers): Promise<void> {
  job.progress.enter('prepare', new Set(job.remainingMoves().map(({ from }) => from)));
  await job.admitNodes((nodes) => newcomers.inspectAdditions(nodes, job.cluster));
}

/** Gives each target the sources' function libraries, and clears it of the slots that are to come. */
export async function prepareTargets(workers: AttemptWorkers, throttle: Throttle): Promise<void> {
  const moves = workers.job.remainingMoves();
  const workersOf = (ids: string[]) => workers.all(Array.from(new Set(ids), workers.workerOf));
  const [sources = [], targets = []] = await workers.all([
    workersOf(moves.map(({ from }) => from)),
    workersOf(moves.map(({ to }) => to)),
  ]);
  const libraries = new Map((await workers.all(sources.map(librariesOf))).flatMap((each) => [...each]));
  await throttle.watch(targets.map(({ node }) => node));
  await workers.all(
    targets.map(async (target) => {
      const present = await librariesOf(target);
      // A node that serves nothing yet may still have the libraries of an earlier time in the cluster.
      const isNew = nodeOf(workers.job.cluster, target.node).slots === '';
      for (const [name, code] of libraries) {
        if (isNew || !present.has(name)) await target.connection.call('FUNCTION', 'LOAD', 'REPLACE', code);
      }
      await sweepTarget(workers, throttle, target.node, 'copy');
      if (workers.job.cluster.purpose === 'store') await assertRoomForCopy(target.connection);
    }),
  );
}

/** Gives the sources' subscribers a moment to reach nodes that are about to get their first slots, and so their first messages. */
export async function awaitSubscribers(workers: AttemptWorkers, moves: SlotMove[]): Promise<void> {
  const { cluster, progress } = workers.job;
  const subscribers = async (node: string) => {
    const worker = await workers.workerOf(node);
    return Number((await worker.connection.call<string[]>('PUBSUB', 'NUMSUB', MAP_CHANNEL))[1]);
  };
  const empty = new Set(cluster.nodes.filter(({ slots }) => slots === '').map(({ id }) => id));
  const deadline = Date.now() + SUBSCRIBER_WAIT_MS;
  for (const { from, to } of moves.filter(({ to }) => empty.has(to))) {
    while ((await subscribers(to)) < (await subscribers(from)) && Date.now() < deadline) {
      await progress.waiting(`subscribers to join node ${to}`, sleep(systemRuntime, 20));
    }
  }
}
