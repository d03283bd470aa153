import { databasesOf } from '@slotwise/placement';
import { fieldsOf } from '../../redis/connection.ts';
import { readFormatVersion } from '../../redis/format-version.ts';
import { hasFieldExpiries, isKnownVersion, readsPayloadsOf } from '../rdb/format.ts';
import { type Concern, checkEachNode, type PreflightContext, type InspectedNode } from './preflight-context.ts';

const SKEW_MS = { warn: 500, fail: 5000 };

const versionOf = ({ info }: InspectedNode) => info.valkey_version ?? info.redis_version;

/** Values are converted for a target of another family or an older version. This warns of what cannot be. */
export async function dumpFormat({ cluster, nodes, targets, incoming }: PreflightContext): Promise<Concern[]> {
  const formats = new Map<string, number>();
  const unread = await checkEachNode([...nodes.keys()], async (node) => {
    formats.set(node, await readFormatVersion(nodes.get(node)!.admin));
    return [];
  });
  if (unread.length > 0) return unread;
  const doubtAbout = (from: string, to: string) => {
    const fieldsExpire = databasesOf(cluster.keyMapping).some((db) => {
      const { subexpiry, keys_with_volatile_items: volatile } = fieldsOf(nodes.get(from)!.info[`db${db}`]);
      return Number(subexpiry ?? volatile) > 0;
    });
    const ends = `Node ${to} (${versionOf(nodes.get(to)!)})`;
    if (fieldsExpire && !hasFieldExpiries(formats.get(to)!)) {
      return `${ends} has no field expiries, and ${from} has hashes with some. If one of them is to move, the migration will stop and name it.`;
    }
    if (!isKnownVersion(formats.get(from)!) && !readsPayloadsOf(formats.get(to)!, formats.get(from)!)) {
      return `${ends} cannot read the data format of ${from} (${versionOf(nodes.get(from)!)}), which is newer than this Slotwise. A value that cannot be converted will stop the migration.`;
    }
  };
  return targets.flatMap((node): Concern[] => {
    const message = incoming
      .get(node)!
      .map(({ from }) => doubtAbout(from, node))
      .find(Boolean);
    return message ? [{ verdict: 'warn', node, message }] : [];
  });
}

export async function clocks({ plan, nodes }: PreflightContext): Promise<Concern[]> {
  // A node's clock is ahead of ours by something between these two, however long its answer took.
  const offsets = new Map<string, { least: number; most: number }>();
  const unread = await checkEachNode([...nodes.keys()], async (node) => {
    const asked = Date.now();
    const theirs = Number((await nodes.get(node)!.admin.info('server')).server_time_usec) / 1000;
    offsets.set(node, { least: theirs - Date.now(), most: theirs - asked });
    return [];
  });
  if (unread.length > 0) return unread;
  return plan.moves.flatMap(({ from, to }) => {
    const [a, b] = [offsets.get(from)!, offsets.get(to)!];
    const skew = Math.round(Math.max(a.least - b.most, b.least - a.most));
    if (skew <= SKEW_MS.warn) return [];
    const message = `The clocks of ${from} and ${to} are at least ${skew} ms apart, and moved keys would expire that much off. Synchronise them.`;
    return { verdict: skew > SKEW_MS.fail ? 'fail' : 'warn', node: to, message };
  });
}
