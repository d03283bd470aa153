import { type ClusterDeletion, describeSealed, messageOf, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import type { Controller } from '../../controller/controller.ts';
import { stillSealedAmong } from '../../decide/seal/open-server.ts';
import { allServersOf } from '../../model/address.ts';
import { assertUpToDate } from '../../model/cluster.ts';
import type { Cluster } from '../../model/records.ts';
import { SERVERS_AT_ONCE, type ServerAddress, type Servers } from '../../model/servers.ts';

/** More would bury the advice at the end. The answer to the deletion lists them all. */
const SERVERS_NAMED = 10;

/** Throws unless every primary and replica answers, and says what would stay on those that do not. */
async function assertAllAnswer(servers: Servers, cluster: Cluster): Promise<void> {
  const ask = (server: ServerAddress) =>
    servers
      .connect(server)
      .then((session) => session.observe())
      .then(
        () => [],
        (error: SlotwiseError) => [{ server, error }],
      );
  const failures = (await pMap(allServersOf({ ...cluster, spares: [] }), ask, { concurrency: SERVERS_AT_ONCE })).flat();
  if (failures.length === 0) return;
  const lines = [
    ...failures
      .slice(0, SERVERS_NAMED)
      .flatMap(({ server, error }) => [
        messageOf(error),
        ...stillSealedAmong(cluster, [server]).flatMap((sealed) => describeSealed(sealed, 'would stay')),
      ]),
    ...(failures.length > SERVERS_NAMED ? [`${failures.length - SERVERS_NAMED} more do not answer.`] : []),
    'Nothing was changed. To leave our users there and go on, {needs}.',
  ];
  throw new SlotwiseError(failures[0]!.error.code, lines.join('\n'), {
    needs: { field: 'unreachable', value: 'skip' },
  });
}

/** Forgets a cluster, and takes its users, reserved keys and script copies off its servers. */
export async function deleteCluster(
  controller: Controller,
  name: string,
  skipUnreachable: boolean,
): Promise<ClusterDeletion> {
  if (!skipUnreachable) {
    assertUpToDate(controller.cluster(name));
    await assertAllAnswer(controller.ports.servers, controller.cluster(name));
  }
  return controller.admission.release(await controller.delete(name));
}
