import { formatSlots, parseSlots } from '@slotwise/placement';
import type { Cluster } from '../../model/records.ts';
import { announceHandover } from '../../redis/stored-map.ts';
import { readFingerprint } from '../../redis/fingerprint.ts';
import type { Crew } from '../crew.ts';
import type { Transfer } from '../transfer.ts';
import { FatalError } from '../transitions.ts';

/** Throws unless a node still has all that it had or was sent since the attempt began. Gives its identity. */
export async function assertUnchanged(crew: Crew, node: string, end: 'source' | 'target'): Promise<string> {
  const then = await crew.hand(node);
  const now = await readFingerprint(then.worker.connection);
  if (now.identity !== then.identity) throw new Error(`Node ${node} changed role or was flushed during the copy.`);
  if (end === 'target' && crew.job.cluster.purpose === 'store' && now.evictedKeys > then.evictedKeys) {
    throw new FatalError(`Node ${node} evicted keys during the copy. Give it more memory, or move fewer slots to it.`);
  }
  return now.identity;
}

/** Handing some slots over. It is worked out ahead of their freeze, so that clients do not wait for that too. */
export class Commit {
  /** The new slot list of each node that changes. */
  readonly #lists = new Map<string, string>();
  readonly #gains = new Map<string, number[]>();
  readonly #handed = new Map<string, string>();

  constructor(
    private readonly transfer: Transfer,
    readonly slots: number[],
  ) {
    const { cluster, record } = transfer.crew.job;
    for (const slot of slots) {
      const to = transfer.targetOf(slot).node;
      if (!this.#gains.get(to)?.push(slot)) this.#gains.set(to, [slot]);
    }
    const moved = new Set(slots);
    for (const { id, slots: list } of cluster.nodes) {
      const gain = this.#gains.get(id);
      if (id === transfer.node) this.#lists.set(id, formatSlots(parseSlots(list).filter((slot) => !moved.has(slot))));
      if (!gain) continue;
      const earlier = record.handovers.find(({ from, to }) => from === transfer.node && to === id)?.slots ?? '';
      this.#lists.set(id, formatSlots([...parseSlots(list), ...gain]));
      this.#handed.set(id, formatSlots([...parseSlots(earlier), ...gain]));
    }
  }

  /** Checks both ends, and gives the targets' identities. */
  async confirm(): Promise<Map<string, string>> {
    const { crew, node } = this.transfer;
    const targets = Array.from(
      this.#gains.keys(),
      async (id) => [id, await assertUnchanged(crew, id, 'target')] as const,
    );
    const announced = Array.from(this.#gains, async ([id, slots]) =>
      announceHandover((await crew.hand(id)).worker.connection, crew.job.cluster.version, formatSlots(slots)),
    );
    const [identities] = await Promise.all([Promise.all(targets), assertUnchanged(crew, node, 'source'), ...announced]);
    return new Map(identities);
  }

  /**
   * The point of no return for these slots: one SQLite transaction gives them their new owners, ends the freeze and
   * records that their keys are still on the source. That happens before this returns; the promise is for the nodes' copies.
   */
  publish(identities: Map<string, string>): Promise<void> {
    const { job } = this.transfer.crew;
    const from = this.transfer.node;
    // An earlier attempt's handovers are cleaned up before this one copies, so each pair of nodes has one at most.
    const handovers = [
      ...job.record.handovers.filter((each) => each.from !== from || !this.#gains.has(each.to)),
      ...Array.from(identities, ([to, identity]) => ({ from, to, identity, slots: this.#handed.get(to)! })),
    ];
    const reassign = (cluster: Cluster): Cluster => ({
      ...cluster,
      frozen: '',
      nodes: cluster.nodes.map((node) => ({ ...node, slots: this.#lists.get(node.id) ?? node.slots })),
    });
    const slotsMoved = job.view.slotsMoved + this.slots.length;
    const reason = `Moved ${this.slots.length} slots from ${from} to ${[...this.#gains.keys()].join(', ')}`;
    const { nodes } = job.publish(reason, reassign, { slotsMoved }, { handovers });
    return job.core.publisher.deliver(
      job.name,
      nodes.filter(({ id }) => this.#lists.has(id)),
    );
  }
}
