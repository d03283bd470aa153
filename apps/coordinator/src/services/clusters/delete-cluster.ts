import { type ClusterDeletion, messageOf, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import type { Controller } from '../../controller/controller.ts';
import { primaryAddress } from '../../model/address.ts';
import { assertUpToDate } from '../../model/cluster.ts';
import { SERVERS_AT_ONCE, type ServerAddress } from '../../model/servers.ts';

/** Forgets a cluster, and takes its users, reserved keys and script copies off its servers. */
export async function deleteCluster(
  controller: Controller,
  name: string,
  skipUnreachable: boolean,
): Promise<ClusterDeletion> {
  const assertReachable = (node: ServerAddress) =>
    controller.ports.servers
      .connect(node)
      .then((session) => session.observe())
      .catch((error: SlotwiseError) => {
        const advice = 'Nothing was changed. To leave our users on it and go on, give unreachable=skip.';
        throw new SlotwiseError(error.code, `${messageOf(error)} ${advice}`);
      });
  if (!skipUnreachable) {
    assertUpToDate(controller.cluster(name));
    await pMap(controller.cluster(name).nodes.map(primaryAddress), assertReachable, { concurrency: SERVERS_AT_ONCE });
  }
  return controller.admission.release(await controller.delete(name));
}
