import type { ServerAction } from '../decide/actions.ts';
import { decideTombstone } from '../decide/tombstone.ts';
import type { Tombstone } from '../model/records.ts';
import type { ClusterController } from './cluster-controller.ts';
import { type Reading, ServerLoop } from './server-loop.ts';

/** Keeps trying a server that has left or was replaced, until it is seen to refuse the cluster's clients. */
export class TombstoneLoop extends ServerLoop {
  constructor(
    cluster: ClusterController,
    readonly tombstone: Tombstone,
  ) {
    super(cluster, tombstone);
  }

  protected async check(): Promise<void> {
    const session = await this.ports.servers.connect(this.tombstone);
    await this.reconcile(async () => ({ session, seen: await session.observe() }));
  }

  protected decide({ seen }: Reading): ServerAction[] {
    const { cluster, tombstone, memory } = this;
    return decideTombstone({ published: cluster.published, tombstone, seen, memory, now: this.ports.runtime.now() });
  }
}
