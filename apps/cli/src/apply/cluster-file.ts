import { parseSlots, resolveKeyMapping, withSpread } from '@slotwise/placement';
import {
  type ClusterMap,
  type ClusterView,
  createClusterSchema,
  MAX_NODES,
  nodeInputSchema,
  type ReplicaView,
} from '@slotwise/protocol';
import { Document, isMap } from 'yaml';
import { z } from 'zod';
import { parseAddress, publicAddress } from '@slotwise/coordinator/address';
import { badInput } from '../exit.ts';
import { isTwemproxyFile } from '../import/twemproxy-file.ts';
import { idFromAddress, listOf } from '../option-values.ts';
import { YamlInput } from '../yaml-input.ts';

const orAddressAlone = (server: unknown) => (typeof server === 'string' ? { url: server } : server);

const fileNodeSchema = z.preprocess(
  orAddressAlone,
  nodeInputSchema.partial({ id: true }).extend({
    replicas: z.preprocess(
      (replicas) => (Array.isArray(replicas) ? replicas.map(orAddressAlone) : replicas),
      nodeInputSchema.shape.replicas,
    ),
    slots: z.preprocess((slots) => (Array.isArray(slots) ? slots.join(',') : slots), z.string().optional()),
  }),
);

const fileSchema = createClusterSchema.omit({ acceptStrays: true }).extend({
  trustedUsers: z.preprocess(
    (users) => (typeof users === 'string' ? listOf(users) : users),
    createClusterSchema.shape.trustedUsers,
  ),
  nodes: z.array(fileNodeSchema).min(1).max(MAX_NODES),
});

export type FileNode = z.output<typeof fileNodeSchema> & {
  /** Its URL without credentials. */
  address: string;
};

export interface ClusterFile extends Omit<z.output<typeof fileSchema>, 'nodes'> {
  nodes: FileNode[];
  input: YamlInput;
}

/** Reads a cluster file, and refuses all that can be seen to be wrong without a coordinator. */
export function readClusterFile(text: string, source: string): ClusterFile {
  const input = new YamlInput(text, source);
  if (isTwemproxyFile(input)) {
    throw badInput(
      `${source} is a twemproxy configuration. Take its servers over with: slotwise import twemproxy ${source}`,
    );
  }
  const file = input.read(fileSchema);
  const claims = new Map<string | number, string>();
  const claim = (what: string | number, by: string) => {
    const earlier = claims.get(what);
    if (earlier)
      throw new Error(`${typeof what === 'number' ? `Slot ${what}` : what} is already given for ${earlier}.`);
    claims.set(what, by);
  };

  for (const [db, patterns] of Object.entries(file.keyMapping?.spread ?? {})) {
    input.checked(['keyMapping', 'spread', db], () => withSpread({ type: 'crc16' }, { [db]: patterns }));
  }
  input.checked(['keyMapping'], () => resolveKeyMapping(file.keyMapping));
  const nodes = file.nodes.map((node, index) => {
    const check = <T>(field: string, work: () => T) => input.checked(['nodes', index, field], work);
    const owner = node.id ? `node ${node.id}` : `nodes[${index}]`;
    const address = check('url', () => publicAddress(parseAddress(node.url, owner)));
    check('url', () => claim(`The address ${address}`, owner));
    check('id', () => claim(`The id ${node.id ?? idFromAddress(node.url)}`, address));
    check('advertise', () => node.advertise && parseAddress(node.advertise, `${owner} (advertise)`));
    check('sentinel', () => node.sentinel?.urls.map((url) => parseAddress(url, `a Sentinel of ${owner}`)));
    for (const { url, advertise } of node.replicas ?? []) {
      const replica = `a replica of ${owner}`;
      check('replicas', () => claim(`The address ${publicAddress(parseAddress(url, replica))}`, replica));
      check('replicas', () => advertise && parseAddress(advertise, `${replica} (advertise)`));
    }
    check('slots', () => parseSlots(node.slots ?? '').forEach((slot) => claim(slot, owner)));
    return { ...node, address };
  });
  return { ...file, nodes, input };
}

const describeServer = ({ address, username, advertise, passwordFrom }: Omit<ReplicaView, 'state'>) => ({
  // A user name without a password would count as a change of credentials, so it is kept only with `passwordFrom`.
  url: username && passwordFrom ? address.replace('//', `//${encodeURIComponent(username)}@`) : address,
  advertise,
  passwordFrom,
});

/**
 * Describes a cluster in the form of its file. With a map, each node's slots are pinned. The API gives out no passwords
 * to put in it.
 */
export function describeCluster(cluster: ClusterView, map?: ClusterMap): object {
  const { name, purpose, strategy, keyMapping, minLiveNodes } = cluster;
  const trustedUsers = cluster.trustedUsers.length > 0 ? cluster.trustedUsers : undefined;
  const slotsOf = new Map(map?.nodes.map(({ id, slots }) => [id, slots || undefined]));
  const nodes = cluster.nodes.map(({ id, weight, zone, sentinel, replicas, ...server }) => ({
    id,
    ...describeServer(server),
    ...{ weight, zone, sentinel },
    replicas: replicas?.map(describeServer),
    slots: slotsOf.get(id),
  }));
  const acknowledge = nodes.some(({ replicas }) => replicas) ? cluster.acknowledge : undefined;
  return {
    name,
    purpose,
    acknowledge,
    strategy,
    keyMapping,
    trial: cluster.trial || undefined,
    minLiveNodes,
    trustedUsers,
    nodes,
  };
}

export function toYaml(description: object): string {
  const document = new Document(description);
  const spread = document.getIn(['keyMapping', 'spread']);
  // The numbers of databases would be written in quotes, as the texts that they are in JSON.
  if (isMap(spread)) for (const pair of spread.items) pair.key = document.createNode(Number(String(pair.key)));
  document.commentBefore =
    ' Passwords are left out. Give credentials for a node that is new or has a new address; the others keep theirs.';
  return document.toString({ lineWidth: 0 });
}
