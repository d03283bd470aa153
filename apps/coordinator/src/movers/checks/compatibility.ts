import { RESERVED_PREFIX } from '@slotwise/protocol';
import { ReplyError } from '../../redis/connection.ts';
import { type Concern, each, type Scene, type Seen } from './scene.ts';

const SKEW_MS = { warn: 500, fail: 5000 };

const DUMP_PROBE = `#!lua flags=allow-oom
redis.call('SET', KEYS[1], 'probe')
local dump = redis.call('DUMP', KEYS[1])
redis.call('DEL', KEYS[1])
return dump`;

const RESTORE_PROBE = `#!lua flags=allow-oom
redis.call('RESTORE', KEYS[1], 0, ARGV[1], 'REPLACE')
redis.call('DEL', KEYS[1])`;

const versionOf = ({ info }: Seen) => info.valkey_version ?? info.redis_version;

export async function dumpFormat({ nodes, sources, targets, incoming }: Scene): Promise<Concern[]> {
  const key = `${RESERVED_PREFIX}probe`;
  const dumps = new Map<string, Buffer>();
  const unread = await each(sources, async (node) => {
    dumps.set(node, await nodes.get(node)!.admin.bytes('EVAL', DUMP_PROBE, 1, key));
    return [];
  });
  if (unread.length > 0) return unread;
  return each(targets, async (node) => {
    const its = incoming.get(node)!;
    for (const from of new Map(its.map(({ from }) => [dumps.get(from)!.toString('hex'), from])).values()) {
      try {
        await nodes.get(node)!.admin.call('EVAL', RESTORE_PROBE, 1, key, dumps.get(from)!);
      } catch (error) {
        if (!(error instanceof ReplyError && error.reply.includes('payload version'))) throw error;
        const message = `Node ${node} (${versionOf(nodes.get(node)!)}) cannot read the data of ${from} (${versionOf(nodes.get(from)!)}). Upgrade it first.`;
        return [{ verdict: 'fail', node, message }];
      }
    }
    return [];
  });
}

export async function clocks({ plan, nodes }: Scene): Promise<Concern[]> {
  // A node's clock is ahead of ours by something between these two, however long its answer took.
  const offsets = new Map<string, { least: number; most: number }>();
  const unread = await each([...nodes.keys()], async (node) => {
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
