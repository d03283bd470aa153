import { type NodeInput, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import { addressOf, parseAddress } from '../model/address.ts';
import { assertFree, duplicateError, type OwnerOfServer } from '../model/identity.ts';
import type { Cluster } from '../model/records.ts';
import { confirmPrimary } from '../model/sentinels.ts';
import { type Servers, SERVERS_AT_ONCE } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { inspect, type Inspection } from './inspect.ts';
import { sentinelsOf } from './sentinel.ts';

/** Refuses ids that clash and addresses that cannot be read, before any server is asked. */
export function assertWellFormed(nodes: readonly NodeInput[], present: readonly { id: string }[] = []): void {
  const ids = new Set(present.map(({ id }) => id));
  for (const node of nodes) {
    if (ids.has(node.id)) throw new SlotwiseError('invalid-request', `The node id ${node.id} is already in use.`);
    ids.add(node.id);
    addressOf(node);
    if (node.sentinel) sentinelsOf(node.sentinel).forEach(addressOf);
    if (node.sentinel && node.advertise) {
      throw new SlotwiseError(
        'invalid-request',
        `Node ${node.id} cannot have both advertise and sentinel: clients use the address that the Sentinels announce.`,
      );
    }
    if (node.advertise && parseAddress(node.advertise, `node ${node.id} (advertise)`).password) {
      throw new SlotwiseError('invalid-request', `The advertised address of node ${node.id} may not hold a password.`);
    }
  }
}

/** Looks at servers that are to join a cluster, or to make a new one, without changing them. */
export class Newcomers {
  constructor(
    private readonly admins: Admins,
    private readonly servers: Servers,
    private readonly ownerOf: OwnerOfServer,
  ) {}

  /** Throws unless each is fit, free and distinct. */
  async inspect(nodes: readonly NodeInput[], cluster?: Cluster): Promise<Inspection[]> {
    const ids = new Map<string, string>();
    const inspectOne = async (node: NodeInput) => inspect(await this.admins.get(node), cluster);
    const inspections = await pMap(nodes, inspectOne, { concurrency: SERVERS_AT_ONCE });
    for (const [index, inspection] of inspections.entries()) {
      const { id } = nodes[index]!;
      if (ids.has(inspection.runId)) throw duplicateError(ids.get(inspection.runId)!, id);
      assertFree(id, inspection, cluster, this.ownerOf);
      ids.set(inspection.runId, id);
    }
    await Promise.all(nodes.map((node, index) => confirmPrimary(this.servers, node, inspections[index]!.runId)));
    return inspections;
  }

  /** As `inspect`, and each must be empty too: keys on an added server would be overwritten, purged or stranded. */
  async inspectAdditions(nodes: readonly NodeInput[], cluster: Cluster): Promise<Inspection[]> {
    const inspections = await this.inspect(nodes, cluster);
    for (const [index, { keys }] of inspections.entries()) {
      if (keys === 0) continue;
      throw new SlotwiseError(
        'node-not-empty',
        `Node ${nodes[index]!.id} already holds ${keys.toLocaleString('en')} keys, which were left untouched. Add an empty server, or make this one a cluster of its own.`,
      );
    }
    return inspections;
  }
}
