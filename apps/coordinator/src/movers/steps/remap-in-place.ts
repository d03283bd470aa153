// A change of the key mapping by which no key leaves its node.
import { keyInTheWay, slotsToFreeze } from '../../decide/remap.ts';
import { FatalError } from '../../model/migration-states.ts';
import type { Connection } from '../../redis/connection.ts';
import { type DbKey, describeKey, namesByDatabase } from '../../redis/db-key.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import { ChangedNames } from '../changed-names.ts';
import { Tracker } from '../scan/tracker.ts';
import type { Throttle } from '../throttle.ts';
import { assertDataIntact } from './freeze.ts';

/** Written names are looked up as they gather, so that few are left for the freeze. */
const NAMES_PER_QUESTION = 1000;

/** One of these keys that the node has. */
async function findExisting(node: Connection, keys: DbKey[]): Promise<DbKey | undefined> {
  for (const [db, names] of namesByDatabase(keys)) {
    const database = node.in(db);
    if ((await database.callWith('EXISTS', names)) === '0') continue;
    const name = names[(await Promise.all(names.map((each) => database.call('EXISTS', each)))).indexOf('1')];
    if (name) return { db, name };
  }
  return undefined;
}

/** Throws if a node has a key with one of the names. Gives a function that does so again, for those written since. */
async function watchNames(workers: AttemptWorkers, throttle: Throttle, names: ChangedNames, node: string) {
  const source = await workers.workerOf(node);
  const refuse = (key: DbKey | undefined) => {
    if (key) throw new FatalError(keyInTheWay(describeKey(key), node));
  };
  const written: DbKey[] = [];
  let lookedUp = Promise.resolve();
  // A question does not wait for the last one's answer, or a busy node's writes would outrun them.
  const lookUp = () => {
    const asked = findExisting(source.connection, written.splice(0)).then(refuse);
    return (lookedUp = Promise.all([lookedUp, asked]).then(() => {}));
  };
  // A write proves nothing by itself, since it may have been to the same name in another database.
  const noteWrite = (name: Buffer) => {
    if (written.push(...names.keysNamed(Buffer.from(name))) >= NAMES_PER_QUESTION)
      lookUp().catch((error) => workers.fail(error));
  };
  // A scan may miss only the keys that are made after it begins, and the tracker hears of those.
  const tracker = new Tracker({ workers, source, noteWrite });
  await tracker.start();
  refuse(await names.find(source.connection, { pace: throttle.paceOf(node) }));
  return () => tracker.barrier().then(lookUp);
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
