import type { KeyMapping } from '@slotwise/placement';
import { type DeletionReason, reasonToDelete, type StrayFacts } from '../../decide/stray-deletion.ts';
import { heldSlotsOf, type Settlement } from '../../decide/held-keys.ts';
import { keepsOutsidersOut, leftoversBySlot, originOf } from '../../decide/leftovers.ts';
import { hasIdentity } from '../../model/fingerprint.ts';
import type { Published } from '../../model/published.ts';
import type { Cluster, Leftover } from '../../model/records.ts';
import type { Connection } from '../../redis/connection.ts';
import { idOf } from '../../redis/db-key.ts';
import { readFingerprint } from '../../redis/fingerprint.ts';
import { readMapHead } from '../../redis/stored-map.ts';
import { type Pace, unlink, type Worker } from '../../redis/worker.ts';
import { KeySpace } from '../key-space.ts';
import { compareWithOwner, restoreMissing } from './compare.ts';
import { deleteUnlessWritten } from './delete-unless-written.ts';
import { countHeldKeys, scanStrays, type Stray } from './find.ts';
import type { OutsideWrites } from './outside-writes.ts';
import { isSetAside, setAside } from './set-aside.ts';

/** Rejects unless the node is the server that the record names. Whoever provides it closes the workers. */
export type WorkerOf = (node: string) => Promise<Worker>;

interface StrayContext {
  /** It is read again for each page, since a proof is withdrawn as soon as an owner is seen to have lost data. */
  published(): Published;
  workerOf: WorkerOf;
  /** Told how many keys were deleted for each reason, even if the work then fails. */
  onPurge(count: number, reason: DeletionReason): Promise<void>;
  pace?: Pace;
}

export interface SettleOptions {
  /** An operator's repair, which also covers held keys. `compare` deletes only what the owner has too. */
  order?: 'compare' | 'restore-missing' | 'delete';
  /** Leaves the strays of all other slots alone, and the keys that are set aside. */
  only?: ReadonlySet<number>;
  /** Slots that the node is about to get. Whatever must be held of them is set aside. */
  incoming?: ReadonlySet<number>;
  /** The owners of these slots are given up, and are not asked. */
  ownersAreDead?: boolean;
  /** Where writes to the node are tracked: the moved keys that outside clients have written so far. */
  outsideWrites?: OutsideWrites;
  /** Hears how many more keys have been deleted, as the work goes on. */
  onDeleted?: (count: number) => void;
}

export interface SettleResult extends Settlement {
  /** How many keys each owner was given back. */
  restored: Map<string, number>;
}

/** Scans a node, deletes each stray that `reasonToDelete` allows, and holds the others. */
export function settleStrays(context: StrayContext, node: string, options: SettleOptions = {}): Promise<SettleResult> {
  return new StraySettler(context, node, options).run();
}

/** What has been learnt about a page of one owner's strays, beyond what the record says. */
interface Known {
  awaitsRestore?: boolean;
  isIntactFor?: (slot: number) => boolean;
}

class StraySettler {
  readonly #deleted = new Map<DeletionReason, number>();
  readonly #restored = new Map<string, number>();
  readonly #newlyHeld = new Set<number>();
  #waitingFor: Error | undefined;
  #known: { cluster: Cluster; held: Set<number>; leftovers: Map<number, Leftover>; sealed: boolean } | undefined;
  #watching: Connection | undefined;
  #formerKeys: KeySpace | undefined;

  constructor(
    private readonly context: StrayContext,
    private readonly node: string,
    private readonly options: SettleOptions,
  ) {}

  async run(): Promise<SettleResult> {
    const { context, node } = this;
    const { only, order } = this.options;
    const worker = await context.workerOf(node);
    const isInScope = ({ name, slot }: Stray) => (isSetAside(name) ? order && !only : (only?.has(slot) ?? true));
    let hasStrays = false;
    try {
      for await (const { db, byOwner } of scanStrays(context.published(), worker.connection, { pace: context.pace })) {
        for (const [owner, strays] of byOwner) {
          const inScope = strays.filter(isInScope);
          const remaining = inScope.length > 0 ? await this.#settle(worker.connection.in(db), owner, inScope) : 0;
          hasStrays ||= remaining > 0 || inScope.length < strays.length;
        }
      }
    } finally {
      for (const [reason, count] of this.#deleted) if (count > 0) await context.onPurge(count, reason);
    }

    const isHeld = (slot: number) => this.#newlyHeld.has(slot) || this.#record().held.has(slot);
    const held = hasStrays
      ? await countHeldKeys(context.published(), worker.connection, isHeld, context.pace)
      : { inPlace: new Map(), setAside: new Map() };
    return { node, ...held, coversAll: !only, restored: this.#restored, waitingFor: this.#waitingFor };
  }

  /** What the latest record says of this node. */
  #record() {
    const { cluster } = this.context.published();
    if (this.#known?.cluster === cluster) return this.#known;
    const { writtenWhileUnsealed } = cluster.nodes.find(({ id }) => id === this.node) ?? {};
    return (this.#known = {
      cluster,
      held: heldSlotsOf(cluster, this.node),
      leftovers: leftoversBySlot(cluster, this.node),
      sealed: keepsOutsidersOut(cluster) && !writtenWhileUnsealed,
    });
  }

  #keysUnder(mapping: KeyMapping): KeySpace {
    return this.#formerKeys?.mapping === mapping ? this.#formerKeys : (this.#formerKeys = new KeySpace(mapping));
  }

  #factsOf({ db, name, slot }: Stray, { awaitsRestore, isIntactFor }: Known = {}): StrayFacts {
    const { cluster, held, leftovers, sealed } = this.#record();
    const leftover = leftovers.get(slot);
    const formerSlotUnder = (mapping: KeyMapping) => this.#keysUnder(mapping).slotOf({ db, name });
    return {
      purpose: cluster.purpose,
      ordered: this.options.order === 'delete',
      held: isSetAside(name) || held.has(slot),
      origin: originOf(leftover, formerSlotUnder),
      // Tracked writes are left out at the moment of deleting.
      untouched: sealed || this.options.outsideWrites !== undefined,
      awaitsRestore,
      ownerIntact: isIntactFor?.(slot),
    };
  }

  /** Settles strays of one owner's slots in the holder's database, and gives how many are still there. */
  async #settle(holder: Connection, ownerId: string, strays: Stray[]): Promise<number> {
    const { order, incoming, ownersAreDead } = this.options;
    const awaitsRestore = order === 'restore-missing';
    let rest = await this.#deleteProven(holder, strays, { awaitsRestore });
    const needsOwner = (stray: Stray) => order !== undefined || !this.#factsOf(stray).held;

    if (rest.some(needsOwner) && !ownersAreDead) {
      const owner = await this.#askOwner(ownerId).catch((error: Error) => {
        if (order || rest.some(({ slot }) => incoming?.has(slot))) throw error;
        this.#waitingFor = error;
      });
      if (!owner) return rest.length;
      rest = await this.#deleteProven(holder, rest, { awaitsRestore, isIntactFor: owner.isIntactFor });
      const duplicates = await this.#deleteDuplicates(holder, owner.connection.in(holder.db), rest.filter(needsOwner));
      rest = rest.filter(({ name }) => !duplicates.has(name));
      // What a cache's owner did not need is deleted after all.
      if (awaitsRestore) rest = await this.#deleteProven(holder, rest, {});
    }

    const inPlace = rest.filter(({ name }) => !isSetAside(name));
    for (const { slot } of inPlace) this.#newlyHeld.add(slot);
    await setAside(
      holder,
      inPlace.flatMap(({ name, slot }) => (incoming?.has(slot) ? [name] : [])),
    );
    return rest.length;
  }

  async #askOwner(id: string) {
    const { connection } = await this.context.workerOf(id);
    const [fingerprint, head] = await Promise.all([readFingerprint(connection), readMapHead(connection)]);
    const isIntactFor = (slot: number) => {
      const leftover = this.#record().leftovers.get(slot);
      if (leftover?.kind === 'copied') return hasIdentity(fingerprint, leftover.sourceIdentity);
      // A loss that the record knows of has withdrawn the proof. One that it does not know of yet took the map or a stamp too.
      return leftover !== undefined && !fingerprint.showsFlush && head !== undefined && head.version >= leftover.until;
    };
    return { connection, isIntactFor };
  }

  /** Deletes the strays that need no comparison, and gives the others. */
  async #deleteProven(holder: Connection, strays: Stray[], known: Known) {
    const { outsideWrites } = this.options;
    const keysByReason = new Map<DeletionReason, Buffer[]>();
    const rest: Stray[] = [];
    for (const stray of strays) {
      const reason = reasonToDelete(this.#factsOf(stray, known));
      if (!reason) rest.push(stray);
      else if (!keysByReason.get(reason)?.push(stray.name)) keysByReason.set(reason, [stray.name]);
    }
    for (const [reason, keys] of keysByReason) {
      if (!outsideWrites) {
        this.#count(reason, await unlink(holder, keys));
        continue;
      }
      const deleted = await this.#deleteWatched(holder, keys, async (some) => {
        const written = await outsideWrites.ids();
        return some.filter((name) => !written.has(idOf({ db: holder.db, name })));
      });
      this.#count(reason, deleted.size);
      const spared = new Set(keys.filter((key) => !deleted.has(key)));
      rest.push(...strays.filter(({ name }) => spared.has(name)));
    }
    return rest;
  }

  /** Deletes the strays whose value their owner has, or is given here, and gives those keys. */
  async #deleteDuplicates(holder: Connection, owner: Connection, strays: Stray[]): Promise<Set<Buffer>> {
    const { purpose } = this.#record().cluster;
    const restored = new Set<Buffer>();
    const choose = async (keys: Buffer[]) => {
      const compared = await compareWithOwner(holder, owner, keys);
      const restores = this.options.order === 'restore-missing';
      const given = new Set(restores ? await restoreMissing(holder, owner, compared) : []);
      for (const key of given) restored.add(key);
      return compared.flatMap(({ key, comparison }) => {
        const ownerHasSameValue = given.has(key) || comparison === 'identical';
        return reasonToDelete({ purpose, held: true, ownerHasSameValue }) ? [key] : [];
      });
    };
    const deleted = await this.#deleteWatched(
      holder,
      strays.map(({ name }) => name),
      choose,
    );
    if (restored.size > 0) this.#restored.set(owner.node, (this.#restored.get(owner.node) ?? 0) + restored.size);
    this.#count('duplicate', [...deleted].filter((key) => !restored.has(key)).length);
    return deleted;
  }

  async #deleteWatched(holder: Connection, keys: Buffer[], choose: (keys: Buffer[]) => Promise<Buffer[]>) {
    if (keys.length === 0) return new Set<Buffer>();
    this.#watching ??=
      this.options.outsideWrites?.deleter ?? (await (await this.context.workerOf(this.node)).connect());
    return new Set(await deleteUnlessWritten(this.#watching.in(holder.db), keys, choose));
  }

  #count(reason: DeletionReason, deleted: number): void {
    this.#deleted.set(reason, (this.#deleted.get(reason) ?? 0) + deleted);
    this.options.onDeleted?.(deleted);
  }
}
