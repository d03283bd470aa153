import { SLOT_COUNT, TWEMPROXY_HASHES } from '@slotwise/placement';
import { z } from 'zod';
import { keyBytesSchema, keyGroupsSchema, spreadSchema } from '../wire/map.ts';
import { looseEnum } from './route.ts';

/** Groups and databases that are given without a type go with the default one. */
function hasOnlyPatterns(input: unknown): boolean {
  const fields = Object.keys(input ?? {});
  return fields.length > 0 && fields.every((field) => field === 'groups' || field === 'spread');
}

/** A strategy or key mapping may be given as its bare name, and its name in any letter case. */
const withLooseType = <T extends z.ZodType>(schema: T) =>
  z.preprocess((input) => {
    const object = typeof input === 'string' ? { type: input } : input;
    const type = (object as { type?: unknown } | null)?.type ?? (hasOnlyPatterns(object) && 'crc16');
    return typeof type === 'string' ? { ...(object as object), type: type.trim().toLowerCase() } : object;
  }, schema) as unknown as z.ZodType<z.output<T>, z.input<T>>;

/** At most one item for each slot. */
export const perSlot = <Item extends z.ZodType>(item: Item) => z.array(item).max(SLOT_COUNT);

const bound = z.union([z.number(), z.string()]);

const strategyOf = <const Type extends string>(type: Type) =>
  z.strictObject({
    type: z.literal(type),
    balanceBy: z
      .enum(['memory', 'traffic'])
      .optional()
      .describe('What the table was last balanced by. Nodes that join or leave later keep to it.'),
  });

export const strategySchema = z.discriminatedUnion('type', [
  strategyOf('slots'),
  strategyOf('ring').extend({
    virtualNodes: z.int().min(1).max(10_000).optional().describe('Points on the ring for a node of weight 1.'),
    boundedLoad: z
      .union([z.number().min(1), z.boolean()])
      .optional()
      .describe('No node gets more than this many times its fair share. `true` means 1.25.'),
    preset: z.literal('ketama').optional(),
  }),
  strategyOf('range').extend({
    ranges: perSlot(z.strictObject({ from: bound.optional(), to: bound.optional(), node: z.string() }))
      .optional()
      .describe('Ids or keys from `from` up to but not including `to`. Without a table, nodes get contiguous shares.'),
  }),
  strategyOf('rendezvous'),
  strategyOf('jump'),
  strategyOf('maglev'),
  strategyOf('modulo'),
]);

export const strategyInputSchema = withLooseType(strategySchema);

const groups = keyGroupsSchema.optional();
const spread = spreadSchema.optional();

export const twemproxyInputSchema = z.strictObject({
  type: z.literal('twemproxy'),
  hash: looseEnum(TWEMPROXY_HASHES).optional(),
  distribution: looseEnum(['ketama', 'modula']).optional(),
  hashTag: z.string().optional(),
  keyBytes: keyBytesSchema,
  servers: perSlot(z.strictObject({ name: z.string(), weight: z.int().optional() })),
  groups,
  spread,
});

export const keyMappingInputSchema = withLooseType(
  z.discriminatedUnion('type', [
    z.strictObject({ type: z.literal('crc16'), groups, spread }),
    z.strictObject({
      type: z.literal('numeric'),
      maxId: z.int().positive().optional(),
      width: z.int().positive().optional(),
      groups,
      spread,
    }),
    z.strictObject({
      type: z.literal('lexical'),
      splits: z.array(z.string()).optional(),
      sampleKeys: z.array(z.string()).optional(),
      groups,
      spread,
    }),
    twemproxyInputSchema,
  ]),
);
