import { MAP_CHANNEL } from '@slotwise/protocol/wire';
import { LRUCache } from 'lru-cache';
import { type Argument, commandNamed, idOf } from '@slotwise/resp';
import { Call, clock, identityOf, ignore, NodeConnections, PushConnection, type Router } from '@slotwise/router';
import type { NearCacheSettings } from '../options.ts';

const ENTRY_OVERHEAD = 128;
const PTTL = commandNamed('pttl');

interface Entry {
  bytes: Buffer | null;
  text?: string;
  expiresAt: number;
}

/**
 * Answers GET from memory. Each node sends invalidations on a tracking connection of the data user. That connection
 * also subscribes to a channel, so that Redis closes it when the user is retired. The whole cache is dropped whenever
 * an invalidation could have been missed.
 */
export class NearCache {
  hits = 0;
  misses = 0;
  readonly #entries: LRUCache<string, Entry>;
  /** The reads under way. A change to a key removes its read from here, and the reply is then not stored. */
  readonly #reading = new Map<string, object>();
  readonly #trackers: NodeConnections<PushConnection>;
  readonly #prefixes: string[];

  constructor(
    private router: Router,
    private readonly settings: NearCacheSettings,
  ) {
    const { scheduler } = router;
    // Redis refuses prefixes that overlap.
    const prefixes = [...new Set(settings.prefixes.map((prefix) => scheduler.settings.keyPrefix + prefix))];
    const disjoint = prefixes.filter(
      (prefix) => !prefixes.some((other) => other !== prefix && prefix.startsWith(other)),
    );
    const tracked = disjoint.flatMap((prefix) => (prefix ? ['prefix', prefix] : []));
    this.#prefixes = disjoint.map(idOf);
    this.#entries = new LRUCache({
      max: settings.maxKeys,
      maxSize: settings.maxBytes,
      // A value may come to be held both as bytes and as text.
      sizeCalculation: ({ bytes }, id) => ENTRY_OVERHEAD + id.length + 2 * (bytes?.length ?? 0),
    });
    this.#trackers = new NodeConnections({
      identify: identityOf,
      dial: (node) => {
        const tracker = new PushConnection(
          scheduler,
          { node, role: 'extra' },
          {
            join: ({ ask }) =>
              Promise.all([ask('client', 'tracking', 'on', 'bcast', ...tracked), ask('subscribe', MAP_CHANNEL)]),
            onPush: (kind, [keys]) => kind === 'invalidate' && this.#invalidate(keys as Buffer[] | null),
          },
        );
        tracker.opened.then(() => tracker.closed.then(() => this.#clear()), ignore);
        return tracker;
      },
      dismiss: (tracker) => tracker.close(),
    });
    this.applyMap();
  }

  get size(): number {
    return this.#entries.size;
  }

  /** The cache holds one database at a time. An invalidation names no database, so the tracking goes on as it is. */
  follow(router: Router): void {
    if (router !== this.router) this.#clear();
    this.router = router;
  }

  applyMap(): void {
    this.#clear();
    this.#trackers.setNodes(this.router.topology.map.nodes);
  }

  #invalidate(keys: Buffer[] | null): void {
    if (keys) keys.forEach(this.forget);
    else this.#clear();
  }

  #clear(): void {
    if (this.#entries.size > 0) this.#entries.clear();
    this.#reading.clear();
  }

  readonly forget = (key: Argument): void => {
    const id = idOf(key);
    this.#entries.delete(id);
    this.#reading.delete(id);
  };

  /** Answers a GET of a tracked key, from memory if it can. Returns false for any other call. */
  readonly intercept = (call: Call): boolean => {
    if (call.command.name !== 'get' || call.args.length !== 1) return false;
    const id = idOf(call.args[0]!);
    if (!this.#prefixes.some((prefix) => id.startsWith(prefix))) return false;
    const connection = this.router.connectionOf(call.slot);
    if (!connection || connection.doubts.exist || !this.#trackers.get(connection.node.id)?.isOpen) return false;
    const entry = this.#entries.get(id);
    if (entry && entry.expiresAt > clock()) {
      this.hits++;
      answer(call, entry);
    } else {
      this.misses++;
      this.#read(call, id);
    }
    return true;
  };

  /** Reads the value and its time to live, since Redis expires keys lazily and may send the invalidation late. */
  #read(call: Call, id: string): void {
    const askedAt = clock();
    const entry: Entry = { bytes: null, expiresAt: askedAt + this.settings.maxAgeMs };
    let repliesLeft = 2;
    const storeIfComplete = () => {
      if (--repliesLeft > 0 || this.#reading.get(id) !== entry) return;
      this.#reading.delete(id);
      if (entry.expiresAt > askedAt) this.#entries.set(id, entry);
    };
    const onValue = (reply: unknown) => {
      // Copy the value, since a small Buffer is a slice of a pool, all of which it would keep alive.
      if (reply) (reply as Buffer).copy((entry.bytes = Buffer.allocUnsafeSlow((reply as Buffer).length)));
      answer(call, entry);
      storeIfComplete();
    };
    const onTimeToLive = (reply: unknown) => {
      if (Number(reply) >= 0) entry.expiresAt = Math.min(entry.expiresAt, askedAt + Number(reply) - 1);
      storeIfComplete();
    };
    const discard = () => ((entry.expiresAt = 0), storeIfComplete());
    this.#reading.set(id, entry);
    for (const read of [
      new Call(PTTL, call.args, 'text', onTimeToLive, discard),
      new Call(call.command, call.args, 'bytes', onValue, (error) => (call.fail(error), discard())),
    ]) {
      read.slot = call.slot;
      this.router.send(read);
    }
  }

  close(): void {
    this.#trackers.setNodes([]);
  }
}

function answer(call: Call, entry: Entry): void {
  const { bytes } = entry;
  call.succeed(bytes && (call.form === 'bytes' ? Buffer.from(bytes) : (entry.text ??= bytes.toString())));
}
