import { basename } from 'node:path';
import type { ConnectionOptions } from 'node:tls';
import { messageOf, SlotwiseError } from '@slotwise/protocol/wire';
import { z } from 'zod';
import { ignore } from './errors.ts';

/** The part of pino's interface that the SDK uses. */
export type Logger = Record<'debug' | 'info' | 'warn', (fields: object, message: string) => void>;

export interface RouterOptions {
  /** The coordinator's address, such as `http://127.0.0.1:7070`, or those of several that share a database. */
  coordinator: string | readonly string[];
  cluster: string;
  /** A client token, or an admin's. */
  token: string;
  /** How this service appears in the console and in CLIENT LIST. */
  name?: string;
  keyPrefix?: string;
  /** Integer replies come as strings, which keeps those above 2^53 exact. */
  stringNumbers?: boolean;
  /** Milliseconds that a call may take, waits for a migration or a reconnect included. Default 10,000. */
  commandTimeout?: number;
  /** Milliseconds to reach the coordinator or a node. Default 5,000. */
  connectTimeout?: number;
  /** Calls that may wait for one stalled node before more are refused. Default 50,000. */
  maxQueuedCommands?: number;
  /** Connections to one node for blocking commands and `withWatch`. Default 1,000. */
  maxExclusiveConnections?: number;
  /** TLS options for the nodes that the map marks as TLS, such as `{ ca }`. */
  tls?: ConnectionOptions;
  /** TLS options for an https coordinator. */
  coordinatorTls?: ConnectionOptions;
  /** Keeps the map and the data password here (mode 0600), for starting while the coordinator is down. */
  mapCacheFile?: string;
  /** Whether the names of sampled hot keys go to the coordinator. Default true. */
  reportHotKeys?: boolean;
  /** Lets an unwatched MULTI have keys of any slots. It is then atomic on each node, and not as a whole. Default false. */
  splitTransactions?: boolean;
  logger?: Logger;
}

const SILENT: Logger = { debug: ignore, info: ignore, warn: ignore };

const isLogger = (value: unknown) =>
  Object.keys(SILENT).every((level) => typeof (value as Record<string, unknown> | null)?.[level] === 'function');

const text = z.string().trim().min(1);
export const countSetting = (usual: number) => z.int32().positive().default(usual);
const anObject = <T>() => z.custom<T>((value) => typeof value === 'object' && value !== null, 'Expected an object');

// The schema is strict, because an ioredis option that was silently dropped, such as `password`, would change what a
// program does.
export const settingsSchema = z.strictObject({
  coordinator: z.union([text, z.array(text).min(1)], 'Expected an address, or a list of them').transform(String),
  cluster: text,
  token: z.string(),
  name: text.max(200).default(() => process.env.npm_package_name ?? basename(process.argv[1] ?? 'node')),
  keyPrefix: z.string().default(''),
  stringNumbers: z.boolean().default(false),
  commandTimeout: countSetting(10_000),
  connectTimeout: countSetting(5_000),
  maxQueuedCommands: countSetting(50_000),
  maxExclusiveConnections: countSetting(1_000),
  tls: anObject<ConnectionOptions>().optional(),
  coordinatorTls: anObject<ConnectionOptions>().optional(),
  mapCacheFile: text.optional(),
  reportHotKeys: z.boolean().default(true),
  splitTransactions: z.boolean().default(false),
  logger: z.custom<Logger>(isLogger, 'Expected an object with debug, info and warn').default(SILENT),
});

export type Settings = z.infer<typeof settingsSchema>;

/** `caller` names the function that was given the options, for the error. */
export function parseOptions<T>(schema: z.ZodType<T>, options: unknown, caller: string): T {
  const parsed = schema.safeParse(options);
  if (parsed.success) return parsed.data;
  const faults = parsed.error.issues.map(({ path, message }) => [...path, message].join(': '));
  throw new SlotwiseError('invalid-request', `${caller} cannot use these options. ${faults.join('; ')}.`);
}

/** Errors go to the log as text: the object of a failed AUTH holds the password. */
export const reasonOf = (error: unknown) => ({ reason: messageOf(error) });
