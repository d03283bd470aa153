import { type KeyMapping, parseSlots, SLOT_COUNT, TWEMPROXY_HASHES } from '@slotwise/placement';
import { z } from 'zod';

/**
 * The slots that a map gives the node, with the parts of its key mapping that can change. Or else the frozen slots that
 * the node has been sent in full and is about to be given.
 */
export type SlotNotice =
  | { version: number; slots: string; frozen: string; mapping?: Pick<KeyMapping, 'groups' | 'spread'> }
  | { version: number; incoming: string };

export const keyGroupsSchema = z
  .record(z.string(), z.array(z.string()))
  .describe("Each group's Redis globs, by its name. The keys that match share a slot.");

export const spreadSchema = z
  .record(z.string(), z.array(z.string()))
  .describe(
    'The databases by number, each with the Redis globs of the keys that it spreads. Its other keys share a slot. ' +
      'Database 0 spreads `*` if it is left out.',
  );

export const keyBytesSchema = z
  .enum(['signed', 'unsigned'])
  .describe('How twemproxy reads a byte above 127: `signed` on x86, and `unsigned` on Linux for Arm.');

const groups = keyGroupsSchema.optional();
const spread = spreadSchema.optional();

export const keyMappingSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('crc16'), groups, spread }),
  z.object({ type: z.literal('numeric'), width: z.int().positive(), groups, spread }),
  z.object({ type: z.literal('lexical'), splits: z.array(z.string()), groups, spread }),
  z.object({
    type: z.literal('twemproxy'),
    hash: z.enum(TWEMPROXY_HASHES),
    distribution: z.enum(['ketama', 'modula']),
    hashTag: z.string().optional(),
    keyBytes: keyBytesSchema,
    servers: z.array(z.object({ name: z.string(), weight: z.int() })),
    groups,
    spread,
  }),
]);

export const purposeSchema = z.enum(['store', 'cache']);

export const mapNodeSchema = z.object({
  id: z.string(),
  host: z.string(),
  port: z.int(),
  tls: z.boolean(),
  user: z.string().describe('The ACL user that may reach the data now. A retired one never comes back.'),
  runId: z.string().describe("The server's run_id when its data user was created."),
  slots: z.string().describe('The slots that it owns, such as "0-99,512". Empty for none.'),
  waitForReplica: z.literal(true).optional().describe('A write is acknowledged only once a replica has it.'),
  countWrites: z.literal(true).optional().describe("Each batch of writes increments the count of the node's position."),
  failedOverFromHang: z.literal(true).optional().describe('Its latest failover replaced a primary that hung.'),
  formerUser: z.string().optional().describe('On a node with replicas, the last data user of its previous server.'),
  switchedFrom: z
    .string()
    .optional()
    .describe('After a switchover, the run_id of the server whose every write it has.'),
});

export const mapSchema = z.object({
  format: z
    .literal([1, 2, 3])
    .describe(
      '3 where database 0 keeps keys at home. Otherwise 2 where the key mapping has groups or is that of twemproxy, or writes wait for a replica.',
    ),
  clusterId: z.string(),
  name: z.string(),
  version: z.int().positive(),
  purpose: purposeSchema,
  keyMapping: keyMappingSchema,
  observer: z.string().describe('The stable ACL user that reads the map from a node and carries subscriptions.'),
  passwordVersion: z.int().describe('Rises when the password of the data and observer users is rotated.'),
  nodes: z.array(mapNodeSchema),
  frozen: z.string().describe('Slots whose commands must wait for a later map. Empty for none.'),
  trial: z.boolean().optional().describe('Commands over several slots run, and clients report their shapes.'),
});

export const credentialsSchema = z.object({ clusterId: z.string(), password: z.string(), passwordVersion: z.int() });

export type ClusterMap = z.infer<typeof mapSchema>;
export type MapNode = z.infer<typeof mapNodeSchema>;
export type Purpose = z.infer<typeof purposeSchema>;
export type Credentials = z.infer<typeof credentialsSchema>;

/** The id of each slot's owner. */
export function tableOf(map: { nodes: readonly Pick<MapNode, 'id' | 'slots'>[] }): string[] {
  const table = new Array<string>(SLOT_COUNT).fill('');
  for (const node of map.nodes) for (const slot of parseSlots(node.slots)) table[slot] = node.id;
  return table;
}
