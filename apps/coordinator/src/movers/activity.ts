import { fieldsOf, type Info } from '../redis/connection.ts';
import { nodeOf } from '../model/cluster.ts';
import type { Crew } from './crew.ts';

/** Storing a map takes calls that look like a client's. A map is stored just after its version is counted. */
const CALLS_PER_MAP = 3;

const OUR_COMMANDS =
  /^cmdstat_(scan|eval|mget|mset|type|dump|restore|pexpiretime|pexpireat|unlink|info|time|ping|auth|getrange|exists|randomkey|\w+\|\w+)$/;

/** Those of ours that a service may live on too. They tell of clients only before our work begins. */
const SHARED_COMMANDS = /^cmdstat_(mget|mset|unlink|exists)$/;
/** A health check makes one such call. */
const OUR_SHARED_CALLS = 2;

function callsOf(info: Info, counts: (field: string) => boolean): number {
  return Object.keys(info)
    .filter(counts)
    .reduce((sum, field) => sum + Number(fieldsOf(info[field]).calls), 0);
}

export interface Activity {
  node: string;
  calmMs: number;
  calls: number;
  sharedCalls: number;
  version: number;
  at: number;
}

export const clientCalls = (before: Activity, after: Activity): number =>
  after.calls - before.calls - CALLS_PER_MAP * (after.version - before.version + 1);

/** Tells something only if none of our work ran in between. */
export const sawSharedCalls = (before: Activity, after: Activity): boolean =>
  after.sharedCalls - before.sharedCalls > OUR_SHARED_CALLS;

/** How long a node takes to answer, and the calls that it has served so far. */
export async function probe({ job, environment }: Crew, node: string): Promise<Activity> {
  const admin = await environment.admins.get(nodeOf(job.cluster, node));
  const started = performance.now();
  const info = await admin.info('commandstats');
  const at = performance.now();
  const calls = callsOf(info, (field) => !OUR_COMMANDS.test(field));
  const sharedCalls = callsOf(info, (field) => SHARED_COMMANDS.test(field));
  return { node, calmMs: at - started, calls, sharedCalls, version: job.cluster.version, at };
}
