// What is compared between the servers of a node that has managed replicas.
import type { Durability } from './durability.ts';

/** The directives that are read. A server gives no value for one that its version lacks. */
export const DIRECTIVES = [
  'maxmemory',
  'maxmemory-policy',
  'replica-ignore-maxmemory',
  'replica-priority',
  'replica-read-only',
  'replica-serve-stale-data',
  'min-replicas-to-write',
  'min-replicas-max-lag',
  'databases',
  'proto-max-bulk-len',
  'client-query-buffer-limit',
  'maxclients',
  'maxmemory-clients',
  'notify-keyspace-events',
  'locale-collate',
  'tls-replication',
] as const;

export type Directive = (typeof DIRECTIVES)[number];

export interface ServerSettings {
  /** Its URL without credentials. */
  address: string;
  runId: string;
  family: 'Redis' | 'Valkey';
  version: string;
  config: Partial<Record<Directive, string>>;
  durability: Durability;
  modules: string[];
  /** The commands of the replication stream that `rename-command` has renamed or removed. */
  renamedCommands: string[];
  usedMemory: number;
  /** 0 where the server cannot tell. */
  systemMemory: number;
  clients: number;
  /** Clients, and so its replicas, reach it over TLS. */
  usesTls: boolean;
  startedAsReplica: boolean;
  /** The user in its URL may run CONFIG SET. */
  loginMayConfigure: boolean;
}

/** A check's objection to one server. */
export interface SettingConcern {
  name: string;
  verdict: 'warn' | 'fail';
  server: ServerSettings;
  /** It completes a sentence that begins with the server's address. */
  problem: string;
  remedy: string;
}

/** Valkey lists its script engine as a module. It has no type or command of its own. */
export const SCRIPT_ENGINE = 'lua';

/** The classes of keyspace events that the flag `A` stands for. */
const ALL_EVENT_CLASSES = 'g$lshzxetd';

/** Compares two values of `notify-keyspace-events`. */
export function sendsFewerEvents(own: string, other: string): boolean {
  const sent = own.replace('A', `A${ALL_EVENT_CLASSES}`);
  return /[KE]/.test(other) && [...other].some((flag) => !sent.includes(flag));
}
