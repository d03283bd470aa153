import { z } from 'zod';
import { ALLOW, type Route } from './route.ts';

const size = { keys: z.number(), bytes: z.number() };

const databaseSchema = z.object({
  db: z.int(),
  spread: z.array(z.string()).describe('The patterns of the keys that it spreads. Without any, it is whole.'),
  ...size,
  nodes: z.array(z.object({ id: z.string(), ...size })).describe('The nodes that have some of its keys.'),
  home: z
    .object({ slot: z.int(), node: z.string(), ...size })
    .optional()
    .describe('Its keys that stay together. Absent if it spreads every key.'),
});

const databasesSchema = z.object({
  items: z.array(databaseSchema),
  unsampled: z.array(z.string()).describe('Nodes that could not be sampled, whose keys are not counted.'),
});

export const movedHomeSchema = z.object({
  db: z.int(),
  whole: z.boolean(),
  slot: z.int(),
  from: z.string(),
  to: z.string(),
  ...size,
});

export type DatabaseView = z.output<typeof databaseSchema>;
export type Databases = z.output<typeof databasesSchema>;
export type MovedHome = z.output<typeof movedHomeSchema>;

export const databaseRoutes = {
  listDatabases: {
    method: 'GET',
    path: '/v1/clusters/:name/databases',
    summary: "The cluster's databases and their homes, with their nodes and sizes from a sample",
    allow: ALLOW.read,
    response: databasesSchema,
  },
} as const satisfies Record<string, Route>;
