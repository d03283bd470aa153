import type { MoverChoice } from '@slotwise/protocol';
import pMap from 'p-map';
import { decideMover } from '../decide/mover.ts';
import { nodesById } from '../model/layout.ts';
import type { Cluster, StoredPlan } from '../model/records.ts';
import type { Admins } from '../redis/admins.ts';
import { type Connection, type Info, ReplyError } from '../redis/connection.ts';
import { readFormatVersion } from '../redis/format-version.ts';
import { CORE_TYPES, isKnownVersion } from './rdb/format.ts';

const NODES_AT_ONCE = 64;
const NEEDED_COMMANDS = ['SYNC', 'REPLCONF', 'CONFIG GET x', 'CONFIG SET x x', 'CLIENT REPLY SKIP'];

/** Workers have every right, but an operator who keeps these commands from the user in a node's URL means it. */
async function findRefusal(admin: Connection): Promise<string | undefined> {
  const user = admin.address.username ?? 'default';
  const refusals = NEEDED_COMMANDS.map(async (command) => {
    const name = command.replace(/( x)+$/, '');
    try {
      const verdict = await admin.call('ACL', 'DRYRUN', user, ...command.split(' '));
      return verdict === 'OK' ? undefined : `the user ${user} may not run ${name}`;
    } catch (error) {
      if (error instanceof ReplyError) return `it has no command ${name}`;
      throw error;
    }
  });
  return (await Promise.all(refusals)).find(Boolean);
}

const evicts = ({ maxmemory, maxmemory_policy: policy }: Info) => maxmemory !== '0' && policy !== 'noeviction';

/** Picks the mover for each source of these moves. A source that cannot be reached is left out. */
export async function chooseMovers(
  admins: Admins,
  cluster: Cluster,
  { view, to }: StoredPlan,
  moves: readonly { from: string; to: string }[],
): Promise<MoverChoice[]> {
  const sources = new Set(moves.map(({ from }) => from));
  if (view.mover === 'scan')
    return [...sources].map((node) => ({ node, mover: 'scan', reason: 'The plan asks for it.' }));

  const nodes = nodesById(cluster, to);
  const look = async (node: string) => {
    const admin = await admins.get(nodes.get(node)!);
    const [info, refusal, version] = await Promise.all([
      admin.info('memory', 'replication'),
      sources.has(node) ? findRefusal(admin) : undefined,
      sources.has(node) ? readFormatVersion(admin) : 0,
    ]);
    return [{ node, host: admin.address.host, info, refusal, version }];
  };
  const involved = new Set([...sources, ...moves.map((move) => move.to)]);
  const seen = (await pMap(involved, (node) => look(node).catch(() => []), { concurrency: NODES_AT_ONCE })).flat();

  const hostPeaks = new Map<string, number>();
  for (const { node, host, info } of seen) {
    hostPeaks.set(host, (hostPeaks.get(host) ?? 0) + Number(info.used_memory) * (sources.has(node) ? 2 : 1));
  }
  const evicting = new Set(
    seen.filter(({ info }) => cluster.purpose === 'store' && evicts(info)).map(({ node }) => node),
  );
  const evictingTargets = new Map(moves.filter((move) => evicting.has(move.to)).map((move) => [move.from, move.to]));
  return seen
    .filter(({ node }) => sources.has(node))
    .map(({ node, host, info, refusal, version }) =>
      decideMover({
        node,
        refusal,
        hasKnownFormat: isKnownVersion(version),
        hasModuleKeys: view.biggestKeys.some((key) => key.node === node && !CORE_TYPES.includes(key.type)),
        countsReplicas: info.min_slaves_good_slaves !== undefined,
        usedBytes: Number(info.used_memory) + Number(info.repl_backlog_size) - Number(info.repl_backlog_histlen),
        maxmemory: Number(info.maxmemory),
        hostPeakBytes: hostPeaks.get(host)!,
        hostBytes: Number(info.total_system_memory),
        evictingTarget: evictingTargets.get(node),
      }),
    );
}
