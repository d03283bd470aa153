// A change of the key mapping by which no key leaves its node.
import { keyInTheWay, slotsToFreeze } from '../../decide/remap.ts';
import { FatalError } from '../../model/migration-states.ts';
import { type DbKey, describeKey, idOf } from '../../redis/db-key.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import { ChangedNames } from '../changed-names.ts';
import { Tracker } from '../scan/tracker.ts';
import type { Throttle } from '../throttle.ts';
import { assertDataIntact } from './freeze.ts';

/** If this many of the names are written, they are in use, even if each key is gone by the time that it is looked for. */
const MOST_NAMES_WRITTEN = 10_000;

/** Throws if a node has a key with one of the names. Gives a function that does so again, for those written since. */
async function watchNames(workers: AttemptWorkers, throttle: Throttle, names: ChangedNames, node: string) {
  const source = await workers.workerOf(node);
  const refusal = (key: DbKey) => new FatalError(keyInTheWay(describeKey(key), node));
  const written = new Map<string, DbKey>();
  const noteWrite = (name: Buffer) => {
    for (const key of names.keysNamed(Buffer.from(name)))
      if (written.set(idOf(key), key).size > MOST_NAMES_WRITTEN) workers.fail(refusal(key));
  };
  // A scan may miss only the keys that are made after it begins, and the tracker hears of those.
  const tracker = new Tracker({ workers, source, noteWrite });
  await tracker.start();
  const found = await names.find(source.connection, { pace: throttle.paceOf(node) });
  if (found) throw refusal(found);
  return async () => {
    await tracker.barrier();
    const keys = [...written.values()];
    written.clear();
    const counts = await Promise.all(keys.map(({ db, name }) => source.connection.in(db).call('EXISTS', name)));
    if (counts.includes('1')) throw refusal(keys[counts.indexOf('1')]!);
  };
}

export async function remapInPlace(workers: AttemptWorkers, throttle: Throttle): Promise<void> {
  const { job, signal, runIds } = workers;
  const remap = job.remap!;
  const nodes = [...slotsToFreeze(job.cluster, job.published.table, remap).keys()];
  job.progress.enter('verify', []);
  await workers.all(nodes.map(workers.workerOf));
  await throttle.watch(nodes);
  const names = new ChangedNames(remap);
  const watched = remap.mustBeUnused ? nodes : [];
  const watches = await workers.all(watched.map((node) => watchNames(workers, throttle, names, node)));
  const drain = () => workers.all(watches.map((checkWritten) => checkWritten())).then(() => new Set<number>());
  const confirm = () =>
    workers.all(nodes.map((node) => assertDataIntact(workers, node, 'source'))).then(() => new Map<string, string>());
  await job.proceed(signal);
  await drain();
  if (await job.changeMapping({ signal, runIds, drain, confirm })) return;
  throw new Error(`The nodes could not be frozen and checked within ${job.view.maxFreezeMs} ms.`);
}
