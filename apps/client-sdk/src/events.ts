import type { ClusterMap } from '@slotwise/protocol/wire';

export interface ClientEvents {
  /** A slot has a new owner. `from` and `to` are node ids. */
  moved: [{ slot: number; from: string; to: string; version: number }];
  map: [map: ClusterMap];
  nodeDown: [{ node: string; error: Error }];
  nodeUp: [{ node: string }];
  message: [channel: string, message: string];
  messageBuffer: [channel: Buffer, message: Buffer];
  pmessage: [pattern: string, channel: string, message: string];
  pmessageBuffer: [pattern: string, channel: Buffer, message: Buffer];
  smessage: [channel: string, message: string];
  smessageBuffer: [channel: Buffer, message: Buffer];
  connect: [];
  ready: [];
  close: [];
  end: [];
  // The rest are never emitted, since a failure rejects the calls that it concerns. They let ioredis listeners compile.
  error: [error: Error];
  connecting: [];
  reconnecting: [delayMs: number];
  wait: [];
}

export interface Stats {
  mapVersion: number;
  /** Whether the coordinator's map feed is connected. */
  feedIsLive: boolean;
  calls: number;
  errors: number;
  /** Calls that a node refused and that were routed again. */
  redirects: number;
  /** Calls held for a frozen slot or a node that cannot be used. */
  waiting: number;
  nodes: { id: string; isUp: boolean }[];
  nearCache?: { hits: number; misses: number; keys: number };
}
