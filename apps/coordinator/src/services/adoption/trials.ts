import { isDeepStrictEqual } from 'node:util';
import {
  addToTrial,
  databasesOf,
  EMPTY_TRIAL,
  identityOfCommand,
  judgeTrial,
  recentCommands,
  type ShapeCalls,
  ShapeCounter,
  type TrialCommand,
  type TrialRecord,
} from '@slotwise/placement';
import type { ClientReport, Trial } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { soleOwner } from '../../decide/routing.ts';
import type { Cluster } from '../../model/records.ts';
import type { Admins } from '../../redis/admins.ts';
import type { ClientReports } from '../diagnosis/client-reports.ts';
import type { LoadEstimator } from '../diagnosis/load-estimator.ts';
import { sampleForTrial } from './trial-sample.ts';

/** A new kind of command is stored at once, and further calls of a known one this often. */
const STORE_COUNTS_EVERY_MS = 60_000;
const STATUS_ORDER = ['unfixable', 'needs-group', 'covered'];

const kindsIn = ({ commands }: TrialRecord) => commands.map(identityOfCommand).join();

/** Collects the multi-key commands that clients report during a trial, and finds those that a split would break. */
export class Trials {
  /** The reported calls that are not yet in each cluster's record. */
  readonly #unstored = new WeakMap<ClusterController, { record: TrialRecord; since: number }>();
  /** Calls by shape are not stored, since clients soon give them again. */
  readonly #calls = new WeakMap<ClusterController, ShapeCounter>();

  constructor(
    private readonly admins: Admins,
    private readonly load: LoadEstimator,
    private readonly clients: ClientReports,
  ) {}

  countCalls(cluster: ClusterController, reported: readonly ShapeCalls[]): void {
    const counter = this.#calls.get(cluster) ?? new ShapeCounter();
    this.#calls.set(cluster, counter);
    for (const entry of reported) counter.add(entry);
  }

  /** Rejects if something new could not be stored, and the client then reports it again. */
  async add(cluster: ClusterController, reported: NonNullable<ClientReport['trialCommands']>): Promise<void> {
    if (!soleOwner(cluster.record.nodes)) return;
    const now = Date.now();
    const { record: earlier = EMPTY_TRIAL, since = now } = this.#unstored.get(cluster) ?? {};
    const seen = reported.map((command): TrialCommand => ({ ...command, lastSeenAt: now }));
    const unstored = addToTrial(earlier, seen, now);
    const withUnstored = ({ trialRecord = EMPTY_TRIAL }: Cluster) => addToTrial(trialRecord, unstored.commands, now);
    const isNews = kindsIn(withUnstored(cluster.record)) !== kindsIn(cluster.record.trialRecord ?? EMPTY_TRIAL);
    if (!isNews && now - since < STORE_COUNTS_EVERY_MS)
      return void this.#unstored.set(cluster, { record: unstored, since });
    this.#unstored.delete(cluster);
    await cluster.update((latest) => ({ ...latest, trialRecord: withUnstored(latest) }));
  }

  async view(cluster: ClusterController): Promise<Trial> {
    const sample = await sampleForTrial(cluster.record, this.admins, this.load);
    const { trial = false, trialRecord = EMPTY_TRIAL, keyMapping, nodes } = cluster.record;
    const now = Date.now();
    const record = addToTrial(trialRecord, this.#unstored.get(cluster)?.record.commands ?? [], now);
    const isListed = ({ db = 0 }: { db?: number }) => databasesOf(keyMapping).includes(db);
    const calls = this.#calls.get(cluster)?.busiest().filter(isListed);
    // Clients of 0.2.0 do not count their writes, and refuse a map in which database 0 has a home.
    const oldClients = this.clients.all(cluster.record, ({ countsWrites }) => !countsWrites).map(({ name }) => name);
    const seen = recentCommands(record, now).filter(isListed);
    // Until clients have reported, nothing shows which keys are never used together.
    const keepsSpread = oldClients.length > 0 || (seen.length === 0 && !(trial && calls?.length));
    const { commands, suggestedKeyMapping, ...proposal } = judgeTrial(seen, keyMapping, { sample, calls, keepsSpread });
    return {
      active: trial,
      commands: commands
        .sort((a, b) => STATUS_ORDER.indexOf(a.status) - STATUS_ORDER.indexOf(b.status) || b.calls - a.calls)
        .map(({ sameSlot, lastSeenAt, ...command }) => ({
          ...command,
          lastSeenAt: new Date(lastSeenAt).toISOString(),
        })),
      // A request that leaves `spread` out keeps the present one, so a return to the default is spelt out.
      suggestedKeyMapping: { ...(keyMapping.spread && { spread: { 0: ['*'] } }), ...suggestedKeyMapping },
      suggestsChange: soleOwner(nodes) !== undefined && !isDeepStrictEqual(suggestedKeyMapping, keyMapping),
      ...proposal,
      oldClients,
    };
  }
}
