import { exists, hasFlag } from '@ioredis/commands';
import { parseSlots } from '@slotwise/placement';
import { type Check, messageOf, RESERVED_PREFIX } from '@slotwise/protocol';
import pLimit from 'p-limit';
import { type Connection, type Info, ReplyError } from '../nodes/connection.ts';
import { inspect } from '../nodes/inspect.ts';
import { listClients, USER_PREFIX } from '../nodes/users.ts';
import type { Core } from '../publish/core.ts';
import type { Cluster, StoredPlan } from '../store/records.ts';
import { setting } from './steps/persist.ts';

/** Above this a key takes long enough to copy that callers would notice its slot's freeze. */
const NOTICEABLE_KEY_BYTES = 8 * 1024 * 1024;
/** Writing to 1,000 sockets in one turn would hold up the API. */
const NODES_AT_ONCE = 64;
const SKEW_MS = { warn: 500, fail: 5000 };

const DUMP_PROBE = `#!lua flags=allow-oom
redis.call('SET', KEYS[1], 'probe')
local dump = redis.call('DUMP', KEYS[1])
redis.call('DEL', KEYS[1])
return dump`;

const RESTORE_PROBE = `#!lua flags=allow-oom
redis.call('RESTORE', KEYS[1], 0, ARGV[1], 'REPLACE')
redis.call('DEL', KEYS[1])`;

interface Seen {
  admin: Connection;
  info: Info;
}

interface Scene {
  cluster: Cluster;
  plan: StoredPlan['view'];
  nodes: Map<string, Seen>;
  sources: string[];
  targets: string[];
  /** Each target's moves. A plan for 1,000 nodes can have 16,000, too many to search once a node. */
  incoming: Map<string, StoredPlan['view']['moves']>;
}

type Concern = Omit<Check, 'name'>;

const megabytes = (bytes: number) => `${(bytes / 2 ** 20).toFixed(1)} MB`;
const versionOf = ({ info }: Seen) => info.valkey_version ?? info.redis_version;

/** Asks the nodes whether a plan can work. It leaves nothing behind on them. */
export async function checkPlan(core: Core, { view: plan, to }: StoredPlan): Promise<Check[]> {
  const cluster = core.publisher.cluster(plan.cluster);
  const sources = [...new Set(plan.moves.map(({ from }) => from))];
  const targets = [...new Set(plan.moves.map(({ to }) => to))];
  const known = new Map([...to.nodes, ...cluster.nodes].map((node) => [node.id, node]));
  const nodes = new Map<string, Seen>();
  const unreachable = await each([...new Set([...sources, ...targets])], async (node) => {
    const admin = await core.admins.get(known.get(node)!);
    nodes.set(node, { admin, info: (await inspect(admin, core.publisher.cluster(plan.cluster))).info });
    return [];
  });
  const reachability = verdicts(
    'reachability',
    'Every node involved answers, and grants the rights needed.',
    unreachable,
  );
  if (unreachable.length > 0) return reachability;

  const incoming: Scene['incoming'] = new Map(targets.map((node) => [node, []]));
  for (const move of plan.moves) incoming.get(move.to)!.push(move);
  const scene = { cluster, plan, nodes, sources, targets, incoming };
  return [
    ...reachability,
    ...verdicts(
      'memory',
      'Every target has room.',
      targets.flatMap((node) => memory(scene, node)),
    ),
    ...verdicts('dump-format', "Every target reads its sources' data format.", await dumpFormat(scene)),
    ...verdicts('clock', 'The clocks agree, so expiries hold.', await clocks(scene)),
    ...verdicts('big-keys', 'No key found is big enough to hold up its slot.', await bigKeys(scene)),
    ...verdicts(
      'outside-writers',
      'No client was seen writing without the SDK.',
      await each(sources, (node) => outsiders(scene, node)),
    ),
    ...verdicts('kept-keys', 'No target keeps keys of these slots from an earlier move.', keptKeys(scene)),
  ];
}

function verdicts(name: string, fine: string, concerns: Concern[]): Check[] {
  return concerns.length > 0
    ? concerns.map((concern) => ({ name, ...concern }))
    : [{ name, verdict: 'pass', message: fine }];
}

/** Looks at nodes side by side. One that cannot be looked at fails the check. */
async function each(nodes: string[], look: (node: string) => Promise<Concern[]>): Promise<Concern[]> {
  const limit = pLimit(NODES_AT_ONCE);
  const concerns = nodes.map((node) =>
    limit(look, node).catch((error): Concern[] => [{ verdict: 'fail', node, message: messageOf(error) }]),
  );
  return (await Promise.all(concerns)).flat();
}

function memory({ cluster, nodes, incoming: moves }: Scene, node: string): Concern[] {
  const { info } = nodes.get(node)!;
  const incoming = moves.get(node)!.reduce((sum, { bytes }) => sum + bytes, 0);
  const limit = Number(info.maxmemory) || Number(info.total_system_memory) || Infinity;
  const free = Math.max(0, limit - Number(info.used_memory));
  if (incoming * 1.2 <= free) return [];
  const evicts = cluster.purpose === 'cache' && info.maxmemory !== '0' && info.maxmemory_policy !== 'noeviction';
  const advice = evicts ? 'It will evict keys to make room.' : 'Give it more memory, or move fewer slots to it.';
  const message = `Node ${node} is to take about ${megabytes(incoming)} and has ${megabytes(free)} free. ${advice}`;
  return [{ verdict: incoming > free && !evicts ? 'fail' : 'warn', node, message }];
}

async function dumpFormat({ nodes, sources, targets, incoming }: Scene): Promise<Concern[]> {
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

async function clocks({ plan, nodes }: Scene): Promise<Concern[]> {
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

async function bigKeys({ plan, nodes }: Scene): Promise<Concern[]> {
  const concerns: Concern[] = [];
  for (const { key, slot, node, type, bytes } of plan.biggestKeys.filter(({ bytes }) => bytes > 2 ** 20)) {
    const move = plan.moves.find(({ from, slots }) => from === node && parseSlots(slots).includes(slot));
    if (!move) continue;
    // A collection goes in pieces, but a string may not grow past the target's limit.
    const whole = !['list', 'set', 'zset', 'hash', 'stream'].includes(type);
    const limit = whole
      ? Number((await setting(nodes.get(move.to)!.admin, 'proto-max-bulk-len')) ?? Infinity)
      : Infinity;
    const subject = `The ${type} ${key} in slot ${slot} takes about ${megabytes(bytes)}`;
    if (bytes > limit) {
      concerns.push({
        verdict: 'fail',
        node: move.to,
        message: `${subject}, above proto-max-bulk-len on ${move.to}. Raise that.`,
      });
    } else if (bytes > NOTICEABLE_KEY_BYTES) {
      const message = `${subject}. It is copied in pieces; if it is written meanwhile, calls on that one slot wait while it is copied again.`;
      concerns.push({ verdict: 'warn', node, message });
    }
  }
  return concerns;
}

async function outsiders({ nodes }: Scene, node: string): Promise<Concern[]> {
  const writes = (command = '') =>
    /^(exec|evalsha|fcall)$/.test(command) || (exists(command) && hasFlag(command, 'write'));
  const clients = (await listClients(nodes.get(node)!.admin)).filter(
    ({ user, flags, cmd }) => !user!.startsWith(USER_PREFIX) && !/[MS]/.test(flags!) && writes(cmd),
  );
  if (clients.length === 0) return [];
  const some = clients.slice(0, 3).map(({ addr, cmd }) => `${addr} (${cmd})`);
  const message = `Clients write to ${node} without the SDK, and will not follow the keys that move: ${some.join(', ')}.`;
  return [{ verdict: 'warn', node, message }];
}

function keptKeys({ cluster, plan }: Scene): Concern[] {
  return cluster.holds.flatMap(({ node, slots }) => {
    const held = new Set(parseSlots(slots));
    if (!plan.moves.some((move) => move.to === node && parseSlots(move.slots).some((slot) => held.has(slot))))
      return [];
    const message = `Node ${node} keeps keys of these slots from an earlier move, and this one would delete them. Settle them first with slotwise check.`;
    return { verdict: 'fail', node, message };
  });
}
