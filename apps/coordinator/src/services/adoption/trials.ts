import {
  addToTrial,
  EMPTY_TRIAL,
  identityOfCommand,
  judgeTrial,
  recentCommands,
  sharesOfGroups,
  type TrialCommand,
  type TrialRecord,
} from '@slotwise/placement';
import type { ClientReport, Trial } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { soleOwner } from '../../decide/routing.ts';
import { primaryAddress } from '../../model/address.ts';
import type { Cluster } from '../../model/records.ts';
import type { Admins } from '../../redis/admins.ts';
import { isReserved, scanKeys } from '../../redis/scan.ts';

/** A new kind of command is stored at once, and further calls of a known one this often. */
const STORE_COUNTS_EVERY_MS = 60_000;
const KEYS_SAMPLED = 1000;
const STATUS_ORDER = ['unfixable', 'needs-group', 'covered'];

const kindsIn = ({ commands }: TrialRecord) => commands.map(identityOfCommand).join();

/** Collects the multi-key commands that clients report during a trial, and finds those that a split would break. */
export class Trials {
  /** The reported calls that are not yet in each cluster's record. */
  readonly #unstored = new WeakMap<ClusterController, { record: TrialRecord; since: number }>();

  constructor(private readonly admins: Admins) {}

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
    const sample = await this.#sample(cluster.record);
    const { trial = false, trialRecord = EMPTY_TRIAL, keyMapping } = cluster.record;
    const now = Date.now();
    const record = addToTrial(trialRecord, this.#unstored.get(cluster)?.record.commands ?? [], now);
    const { commands, suggestedGroups } = judgeTrial(recentCommands(record, now), keyMapping.groups, sample);
    return {
      active: trial,
      commands: commands
        .sort((a, b) => STATUS_ORDER.indexOf(a.status) - STATUS_ORDER.indexOf(b.status) || b.calls - a.calls)
        .map(({ sameSlot, lastSeenAt, ...command }) => ({
          ...command,
          lastSeenAt: new Date(lastSeenAt).toISOString(),
        })),
      suggestedGroups,
      groupShares: sample.length > 0 ? sharesOfGroups(suggestedGroups, sample) : {},
    };
  }

  /** SCAN goes by the hash of a key, so its first page is a fair sample. A node that is down gives none. */
  async #sample({ nodes }: Cluster): Promise<Buffer[]> {
    const owner = soleOwner(nodes);
    const firstPage = async () => {
      for await (const page of scanKeys(await this.admins.get(primaryAddress(owner!)), () => KEYS_SAMPLED)) return page;
      return [];
    };
    return owner ? (await firstPage().catch(() => [])).filter((key) => !isReserved(key)) : [];
  }
}
