import { setTimeout as sleep } from 'node:timers/promises';
import { Relay } from '../harness/relay.ts';
import { replicatedServer } from './setup.ts';

/**
 * A server whose replica gets only so many bytes a second. Clients pass the same relay at full speed. Its `link` counts
 * the bytes that have `passed`, and has the `mostQueued` for the replica at any time.
 */
export async function serverWithSlowReplica(bed, id, bytesPerSecond) {
  const server = await replicatedServer(bed, id);
  const relay = await Relay.start(server.port);
  bed.onStop(() => relay.stop());
  const link = { passed: 0, mostQueued: 0 };
  const replicating = new WeakSet();
  let [received, freeAt] = [0, 0];
  relay.inspect = (chunk, direction, connection) => {
    if (direction === 'request' && chunk.includes('PSYNC')) replicating.add(connection);
    if (direction === 'request' || !replicating.has(connection)) return;
    received += chunk.length;
    link.mostQueued = Math.max(link.mostQueued, received - link.passed);
    freeAt = Math.max(freeAt, performance.now()) + (1000 * chunk.length) / bytesPerSecond;
    const sent = sleep(freeAt - performance.now()).then(() => (link.passed += chunk.length));
    connection.hold('reply', sent);
  };
  return Object.assign(server, { link, node: { ...server.node, advertise: `127.0.0.1:${relay.port}` } });
}
