import { z } from 'zod';
import { SPREAD_LIMITS } from '@slotwise/placement';
import { countSetting, parseOptions, type RouterOptions, settingsSchema } from '@slotwise/router';

export interface NearCacheOptions {
  /** Only keys that start with one of these are kept, and only their changes are announced. Default: every key. */
  prefixes?: string[];
  /** Default 10,000. */
  maxKeys?: number;
  /** Default 16 MiB. */
  maxBytes?: number;
  /** The longest that an entry is served. Default 60,000. */
  maxAgeMs?: number;
}

export interface ScriptDefinition {
  lua: string;
  /** How many arguments are keys. Without it, each call gives that number first. */
  numberOfKeys?: number;
  readOnly?: boolean;
}

export interface ConnectOptions extends RouterOptions {
  /** One of the databases that the cluster lists. Default 0. */
  db?: number;
  /** As in ioredis: `defineCommand` is called for each. */
  scripts?: Record<string, ScriptDefinition>;
  nearCache?: boolean | NearCacheOptions;
}

const nearCacheSchema = z.strictObject({
  prefixes: z.array(z.string()).min(1).default(['']),
  maxKeys: countSetting(10_000),
  maxBytes: countSetting(16 << 20),
  maxAgeMs: countSetting(60_000),
});

const clientSchema = settingsSchema.extend({
  db: z.int().min(0).max(SPREAD_LIMITS.highestDatabase).default(0),
  scripts: z.record(z.string(), z.object({ lua: z.string(), numberOfKeys: z.int().optional() })).default({}),
  nearCache: z.preprocess((value) => (value === true ? {} : value || undefined), nearCacheSchema.optional()),
});

export type ClientSettings = z.infer<typeof clientSchema>;
export type NearCacheSettings = z.infer<typeof nearCacheSchema>;

export const settingsOf = (options: ConnectOptions): ClientSettings => parseOptions(clientSchema, options, 'connect()');
