import { type Argument, readSortOptions, wordAt } from '@slotwise/resp';
import { ClientError } from '../errors.ts';

const ACROSS_DATABASES = 'a key of another database may be on another node. Use DUMP, and RESTORE in that database';
const ONE_NODE =
  'it would see the keys of one node only. Use SCAN (scanStream() in the SDK), or keep an index in a sorted set';

const REASONS: Record<string, string> = {
  'auth hello reset': 'it would change the user by which a node refuses a stale client. The SDK signs in by itself',
  'watch unwatch': 'concurrent callers share a connection, and would share the WATCH. Use withWatch(keys, fn)',
  'multi exec discard': 'concurrent callers share a connection. Chain the commands: multi().incr(key).exec()',
  select: 'it cannot be part of a transaction here. Select first, and then start the transaction',
  move: ACROSS_DATABASES,
  swapdb: 'each database places its keys on the nodes in its own way. Have the clients select the other one',
  'flushall flushdb':
    'it would erase the map and the copies of a migration. Use SCAN (scanStream() in the SDK) with UNLINK',
  'migrate restore-asking': 'keys move with their slots. Start a migration in the console, CLI or REST API',
  'wait waitaof':
    "it counts one connection's writes, and yours went to several nodes. Give the nodes replicas, and set the cluster's acknowledge to replicated",
  'asking cluster readonly readwrite trimslots':
    "the nodes are not in cluster mode. Connect as to a standalone server. For a key's node, use locate",
  'client himport': 'it sets the state of a connection that is shared and replaceable. Use the options of connect()',
  'acl backup bgrewriteaof bgsave config debug failover hotkeys lastsave latency module monitor pfdebug pfselftest psync replconf replicaof role save sentinel shutdown slaveof slowlog sync':
    "it administers one server. Connect to that node with the node's own credentials",
};

const reasons = new Map(
  Object.entries(REASONS).flatMap(([names, reason]) => names.split(' ').map((name) => [name, reason] as const)),
);

export const unsupported = (what: string, reason: string) =>
  new ClientError('unsupported-command', `${what.toUpperCase()} is not supported on a Slotwise cluster: ${reason}.`);

// Some versions of the search module declare the index as a key, and the hits of one node would then seem complete.
const reasonFor = (name: string) => (/^_?ft\.(?!sug)/.test(name) ? ONE_NODE : reasons.get(name));

const NO_PLACES: readonly number[] = [];

export const sortPatternPlaces = (name: string, args: Argument[]): readonly number[] =>
  name === 'sort' || name === 'sort_ro' ? readSortOptions(args).patternPlaces : NO_PLACES;

export const isAlwaysUnsupported = (name: string): boolean => reasonFor(name) !== undefined;

/** Throws for a command that cannot work when sharded, or that would get past the fence. A whole database allows more. */
export function checkSupported(name: string, args: Argument[], isWhole = false): void {
  const reason = reasonFor(name);
  if (reason) throw unsupported(name, reason);
  if (name === 'bless' && wordAt(args, 0) === 'scan') throw unsupported('bless scan', ONE_NODE);
  if (!isWhole && sortPatternPlaces(name, args).length > 0) {
    const reason = 'the keys may be on other nodes. Sort, then mget() the results, or use a whole database';
    throw unsupported('sort with a key pattern', reason);
  }
  if (name === 'copy' && args.some((_, index) => index >= 2 && wordAt(args, index) === 'db')) {
    throw unsupported('copy … db', ACROSS_DATABASES);
  }
}
