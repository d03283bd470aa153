import { setTimeout as sleep } from 'node:timers/promises';
import { CUT_OFF_READS_MS } from '../replicas/scene.ts';
import { now } from '../traffic/journal.ts';

/** Long enough for a failover, had the fault been a reason for one. */
const aWhile = () => sleep(3000);
const untilReplaced = (scene) => scene.untilReplaced();
const untilGivenUp = (scene) => scene.untilGivenUp(scene.replica);

/** `harm` gets the network and the hosts, and gives the promises of functions that heal. They are called once `lasts` ends. */
const fault = (harm, lasts, flags) => ({
  ...flags,
  async strike(scene) {
    const { network, clients } = scene.rig;
    const heals = await Promise.all(harm(network, { ...scene, hub: network.hub, clients }));
    if (flags?.losesPrimary) scene.partedAt = now();
    await lasts(scene);
    await Promise.all(heals.map((heal) => heal()));
  },
});

const part = (network, these, those) => [network.drop(these, those), network.drop(those, these)];
const allBut = (host, { hub, servers, clients }) => [hub, ...servers, ...clients].filter((each) => each !== host);
const FAILS_OVER = { losesPrimary: true };

/**
 * What a real network can do to a node. The flags are those of `REPLICA_FAULTS`, and two more:
 * - `partsClients`: calls to the node may fail although its primary stays.
 * - `mayFailOver`: it counts as `losesPrimary` if the primary was replaced.
 */
export const PARTITIONS = {
  'drop-primary': fault((net, its) => part(net, [its.primary], allBut(its.primary, its)), untilReplaced, FAILS_OVER),
  'drop-from-primary': fault(
    (net, its) => [net.drop([its.primary], allBut(its.primary, its))],
    untilReplaced,
    FAILS_OVER,
  ),
  'drop-to-primary': fault(
    (net, its) => [net.drop(allBut(its.primary, its), [its.primary])],
    untilReplaced,
    FAILS_OVER,
  ),

  /** All clients but one writer stay with the primary, for longer than they may go on reading from it. */
  'strand-clients-with-primary': fault(
    (net, { hub, primary, replicas, clients, cutOff, dice }) => {
      const other = dice.pick(clients.filter(({ onlyReads }) => !onlyReads));
      const stranded = clients.filter((client) => client !== other);
      for (const client of stranded) cutOff.add(client);
      return part(net, [primary, ...stranded], [hub, ...replicas, other]);
    },
    (scene) => Promise.all([scene.untilReplaced(), sleep(CUT_OFF_READS_MS + 1500)]),
    FAILS_OVER,
  ),

  'drop-replica': fault((net, its) => part(net, [its.replica], allBut(its.replica, its)), untilGivenUp),
  'drop-replication': fault((net, { primary, replicas }) => part(net, [primary], replicas), aWhile),
  'drop-acknowledgements': fault((net, { primary, replicas }) => [net.drop(replicas, [primary])], aWhile),
  'drop-coordinators-from-primary': fault((net, { hub, primary }) => part(net, [hub], [primary]), aWhile),
  'drop-coordinators-from-replicas': fault((net, { hub, replicas }) => part(net, [hub], replicas), aWhile),
  'drop-requests': fault((net, { primary, clients }) => [net.drop(clients, [primary])], aWhile, { partsClients: true }),
  'drop-replies': fault((net, { primary, clients }) => [net.drop([primary], clients)], aWhile, { partsClients: true }),
  'lossy-primary': fault((net, its) => [net.drop(allBut(its.primary, its), [its.primary], 10)], aWhile),
  'slow-primary': fault((net, { primary }) => [net.slow(primary, 512)], aWhile),

  /** Each host stops hearing a random third of the others. */
  'drop-at-random': fault(
    (net, its) =>
      [its.hub, ...its.servers].flatMap((receiver) => {
        const senders = allBut(receiver, its).filter(() => its.dice.below(3) === 0);
        if (receiver === its.hub)
          for (const client of its.clients) if (senders.includes(client)) its.cutOff.add(client);
        return senders.length > 0 ? net.drop(senders, [receiver]) : [];
      }),
    aWhile,
    { mayFailOver: true, partsClients: true },
  ),
};
