import { parseSlots, SLOT_COUNT } from '@slotwise/placement';
import { z } from 'zod';

export const MAP_FORMAT = 1;

/** Keys with this prefix belong to Slotwise: never copied, purged or counted, and refused by the SDK. */
export const RESERVED_PREFIX = 'slotwise:';
/** Each node keeps the newest map that concerns it here, as JSON. Best effort: it can be evicted. */
export const MAP_KEY = 'slotwise:map';
/** A node announces the version of each map that it stores on this channel. */
export const MAP_CHANNEL = 'slotwise:maps';
/** A node publishes each SlotNotice here as JSON, in order with its keyspace events. */
export const SLOTS_CHANNEL = 'slotwise:slots';

/** The slots that a map gives the node, or the frozen slots that it has been sent in full and is about to be given. */
export type SlotNotice = { version: number; slots: string; frozen: string } | { version: number; incoming: string };

/** The SDK keeps each script that it loads as a function library with this prefix, so that it reaches new nodes. */
export const SCRIPT_COPY_PREFIX = 'slotwise_script_';

export const keyMappingSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('crc16') }),
  z.object({ type: z.literal('numeric'), width: z.int().positive() }),
  z.object({ type: z.literal('lexical'), splits: z.array(z.string()) }),
]);

export const purposeSchema = z.enum(['store', 'cache']);

export const mapNodeSchema = z.object({
  id: z.string(),
  host: z.string(),
  port: z.int(),
  tls: z.boolean(),
  user: z.string().describe('The ACL user that may reach the data now. A retired one never comes back.'),
  runId: z.string().describe("The server's run_id when it was armed."),
  slots: z.string().describe('The slots that it owns, such as "0-99,512". Empty for none.'),
});

export const mapSchema = z.object({
  format: z.literal(MAP_FORMAT),
  clusterId: z.string(),
  name: z.string(),
  version: z.int().positive(),
  purpose: purposeSchema,
  keyMapping: keyMappingSchema,
  observer: z.string().describe('The stable ACL user that reads the map from a node and carries subscriptions.'),
  passwordVersion: z.int().describe('Rises when the password of the data and observer users is rotated.'),
  nodes: z.array(mapNodeSchema),
  frozen: z.string().describe('Slots whose commands must wait for a later map. Empty for none.'),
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
