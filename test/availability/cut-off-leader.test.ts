// A leader that reaches PostgreSQL and no Redis server gives way, but only to a standby that does better.
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { relayedServer, untilArmed } from '../operations/setup.ts';
import { usePostgres } from './databases.ts';

const postgres = usePostgres();
/** This is twice as long as a standby watches a leader that is cut off, before it takes over. */
const WATCH_MS = 4000;

/** Whether a process has the other end of this connection on loopback. */
function comesFrom({ pid }, { remotePort, localPort }) {
  const hex = (port) => `0100007F:${port.toString(16).toUpperCase().padStart(4, '0')}`;
  const line = readFileSync('/proc/net/tcp', 'utf8')
    .split('\n')
    .find((each) => each.includes(`${hex(remotePort)} ${hex(localPort)}`));
  const socket = `socket:[${line?.trim().split(/\s+/)[9]}]`;
  return readdirSync(`/proc/${pid}/fd`).some((file) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${file}`) === socket;
    } catch {
      return false;
    }
  });
}

test.skipIf(!existsSync('/proc/net/tcp'))(
  'the lead goes to a standby that reaches a server, and otherwise stays',
  async () => {
    const bed = await Bed.start({ coordinators: 2, postgres, env: { SLOTWISE_HEALTH_INTERVAL_MS: '100' } });
    onTestFinished(() => bed.stop());
    const n1 = await relayedServer(bed, 'n1');
    await bed.api.createCluster({ body: { name: 'shop', nodes: [n1.node] } });
    const cluster = new TestCluster(bed, 'shop', [n1]);
    const { standbys } = bed;
    const first = await standbys.leader();
    const leadership = async () =>
      (
        await postgres.query(
          standbys.database,
          'SELECT term::int, is_cut_off FROM coordinators, leadership WHERE id = holder',
        )
      )[0];
    const { term } = await leadership();

    await n1.kill();
    await expect.poll(leadership).toEqual({ term, is_cut_off: 1 });
    await sleep(WATCH_MS);
    await n1.start();
    await untilArmed(cluster, 'n1');
    await expect.poll(leadership).toEqual({ term, is_cut_off: 0 });

    // The leader's connections are accepted, and nothing is passed on.
    n1.relay.server.prependListener('connection', (socket) => comesFrom(first, socket) && socket.pause());
    n1.relay.cut();
    await standbys.leader(first);
    await n1.restart();
    await untilArmed(cluster, 'n1');
    await sleep(WATCH_MS);
    expect(await leadership()).toEqual({ term: term + 1, is_cut_off: 0 });
  },
);
