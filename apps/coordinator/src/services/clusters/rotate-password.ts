import type { ClusterController } from '../../controller/cluster-controller.ts';
import { allowPassword, announcePassword } from '../../decide/passwords.ts';

/** The nodes take the new password before any client hears of it. Those that are down take it when they are back. */
export async function rotatePassword(cluster: ClusterController, graceSeconds: number) {
  const { runtime } = cluster.ports;
  const password = runtime.randomHex(24);
  await cluster.commit(allowPassword(password, runtime.now()));
  await cluster.reconcile(cluster.liveNodes().map(({ id }) => id));
  const formerWorksUntil = new Date(runtime.now() + graceSeconds * 1000).toISOString();
  await cluster.commit(announcePassword(password, formerWorksUntil));
  return { passwordVersion: cluster.record.passwordVersion, formerWorksUntil };
}
