import { parseSlots } from '@slotwise/placement';
import { counted, type Finding, inDatabase, keyText, type NodeView, whole } from '@slotwise/protocol';
import { primaryAddress, shownAddress } from '../../../model/address.ts';
import { megabytes } from '../../../model/figures.ts';
import { readOtherClients } from '../../../redis/clients.ts';
import { ignoreRefusal, type Info } from '../../../redis/connection.ts';
import { replicasOf } from '../../../redis/fingerprint.ts';
import { measureKey } from '../../../redis/measure.ts';
import { inOneWrite } from '../../../redis/one-write.ts';
import type { Controller } from '../../../controller/controller.ts';
import type { Admins } from '../../../redis/admins.ts';
import { outsideClients } from '../../../decide/seal/obstacles.ts';
import { promoteCommand } from '../../../decide/succession.ts';
import { nodeOf } from '../../../model/cluster.ts';
import type { Cluster, ClusterNode, Tombstone } from '../../../model/records.ts';
import type { NodeSample } from '../node-sample.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { vectorSetFindings } from './vector-sets.ts';
import { wholePercent } from './wording.ts';
import { outsideClientFindings } from './seal-findings.ts';

interface NodeAccess {
  controller: Controller;
  admins: Admins;
}

const NEARLY_FULL = 0.9;
const SETTING_FIELDS = [
  'redis_version',
  'used_memory',
  'maxmemory',
  'maxmemory_policy',
  'evicted_keys',
  'rdb_last_bgsave_status',
  'aof_last_write_status',
];

function remedyForDown(cluster: Cluster, node: ClusterNode, { promotion }: NodeView): string {
  const { name, purpose, nodes } = cluster;
  const drop = nodes.length > 1 ? `slotwise node drop ${name} ${node.id}` : `slotwise cluster delete ${name}`;
  if (node.sentinel) return 'Look at its Sentinels: their failover is followed as soon as they make one.';
  if (promotion)
    return `Bring its other servers back, and the one that is furthest ahead serves. To go on with ${promotion.to} now, and give up what only they have: ${promoteCommand(cluster, node)}`;
  if (purpose === 'cache')
    return `Bring it back. Its slots are lent to the others meanwhile, if enough of them are up. If it is gone for good: ${drop}`;
  if (node.replicas)
    return 'Bring its primary or a replica back. A replica that is in sync is promoted once it has lost the primary too.';
  return `Bring it back, or give it the address of a promoted replica or a restored snapshot. To give up its keys: ${drop}`;
}

export function downFinding(cluster: Cluster, node: ClusterNode, view: NodeView): Finding {
  const slots = parseSlots(node.slots).length;
  const { error = '', promotion } = view;
  const cause = promotion && !error.includes(promotion.reason) ? `${error} ${promotion.reason}` : error;
  return {
    code: 'node-down',
    severity: slots > 0 ? 'critical' : 'warning',
    title: `Node ${node.id} is down`,
    evidence: `${cause} ${slots > 0 ? `Nobody serves its ${counted(slots, 'slot')}.` : 'It owns no slots now.'}`,
    remedy: remedyForDown(cluster, node, view),
    node: node.id,
    promote: promotion?.to,
  };
}

export function formerServerFinding({ nodes }: Cluster, server: Tombstone & { error: string }): Finding {
  const { id, since, error } = server;
  return {
    ...acknowledgeable('former-server', id, since),
    // A server that was replaced may still take writes from clients with an old map. One that left was given up.
    severity: nodes.some((node) => node.id === id) ? 'warning' : 'info',
    title: `The former server of node ${id} could not be shut to clients`,
    evidence: `It was at ${shownAddress(server)}. ${error}`,
    remedy: 'If it is off for good, acknowledge this. If it answers within 7 days of leaving, it is shut at once.',
  };
}

/** `replicas` is counted only for a node that Sentinels watch. */
function settingFindings({ purpose }: Cluster, node: ClusterNode, info: Info, replicas?: number): Finding[] {
  const [used, limit] = [Number(info.used_memory), Number(info.maxmemory)];
  const evicts = limit > 0 && info.maxmemory_policy !== 'noeviction';
  const findings: (Finding | false)[] = [
    limit > 0 &&
      used >= limit * NEARLY_FULL &&
      !(evicts && purpose === 'cache') && {
        code: 'node-nearly-full',
        severity: used >= limit * 0.99 ? 'critical' : 'warning',
        title: `Node ${node.id} is nearly full`,
        evidence: `It uses ${megabytes(used)}, ${wholePercent(used / limit)} of its maxmemory.`,
        remedy: 'Raise its maxmemory, or add a node.',
      },
    evicts &&
      purpose === 'store' && {
        code: 'store-evicts',
        severity: Number(info.evicted_keys) > 0 ? 'critical' : 'warning',
        title: `Node ${node.id} drops keys when it is full`,
        evidence: `Its maxmemory-policy is ${info.maxmemory_policy}, and it has evicted ${counted(Number(info.evicted_keys), 'key')}.`,
        remedy: 'Set maxmemory-policy to noeviction, as this cluster is a store.',
      },
    [info.rdb_last_bgsave_status, info.aof_last_write_status].includes('err') && {
      code: 'persistence-failing',
      severity: 'critical',
      title: `Node ${node.id} cannot write to its disk`,
      evidence: `Its last snapshot says ${info.rdb_last_bgsave_status}, and its last log write ${info.aof_last_write_status}.`,
      remedy: 'Look at its disk and its log. By default Redis refuses writes until this is fixed.',
    },
    replicas === 0 && {
      code: 'no-replica',
      severity: 'warning',
      title: `Node ${node.id} has no replica`,
      evidence: 'It is watched by Sentinels, but they have no server to promote.',
      remedy: 'Start a replica of it.',
    },
  ];
  return findings.flatMap((finding) => (finding ? { ...finding, node: node.id } : []));
}

async function strayFindings(
  { controller, admins }: NodeAccess,
  name: string,
  id: string,
  { count, example }: NodeSample['strays'],
): Promise<Finding[]> {
  if (!example) return [];
  const published = controller.current(name);
  const { db, key } = example;
  const owner = published.table[published.mapperOf(db).slotOf(key)]!;
  const onOwner = await measureKey(await admins.get(primaryAddress(nodeOf(published.cluster, owner))), db, key);
  return [
    {
      code: 'stray-keys',
      severity: 'warning',
      title: `Node ${id} has keys that it does not own`,
      evidence: `A sample found ${whole(count)}, such as ${keyText(key)}${inDatabase(db)}, ${onOwner.bytes > 0 ? 'which is also on' : 'which is missing from'} its owner ${owner}.`,
      remedy: `Find the program that wrote them, and look at them with slotwise check. To give their owners those that they lack: slotwise check ${name} --repair --strays restore-missing`,
      node: id,
    },
  ];
}

/**
 * Gives the findings on a node that is up, and how many clients use it without Slotwise. If it does not answer there
 * are none, since the health checks report that.
 */
export async function examineNode(
  access: NodeAccess,
  cluster: Cluster,
  node: ClusterNode,
  strays?: NodeSample['strays'],
): Promise<{ findings: Finding[]; outsideClients?: number }> {
  const admin = access.admins.get(primaryAddress(node));
  const answers = admin.then((open) =>
    inOneWrite(open, () => [
      open.infoFields(SETTING_FIELDS, 'server', 'memory', 'persistence', 'stats'),
      node.sentinel && open.info('replication').then(replicasOf),
      readOtherClients(open).catch(ignoreRefusal),
    ]),
  );
  const earlierUse = access.controller.of(cluster.name).earlierUseOf(node.id);
  const results = await Promise.allSettled([
    answers.then(([info, replicas]) => settingFindings(cluster, node, info, replicas?.length)),
    answers.then(async ([, , clients]) =>
      clients ? outsideClientFindings(cluster, node.id, clients, await admin, earlierUse) : [],
    ),
    answers.then(async ([info]) => vectorSetFindings(await admin, info)),
    strays && !node.needsSweep ? strayFindings(access, cluster.name, node.id, strays) : [],
  ]);
  return {
    findings: results.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])),
    outsideClients: await answers.then(
      ([, , clients]) => clients && outsideClients(cluster, clients).length,
      () => undefined,
    ),
  };
}
