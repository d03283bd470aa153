import type { RedisKey } from 'ioredis';
import { type Argument, commandNamed, idOf } from '@slotwise/resp';
import { type Dispatcher, prefixedKey, invalidArgumentError, type Logger, reasonOf } from '@slotwise/router';
import { run } from '../commands/run.ts';

export type Loaded = string | number | null | undefined;
export type Loader = () => Loaded | Promise<Loaded>;

export interface FetchOptions {
  /** Seconds, as for EX, though fractions are allowed. Without it the key does not expire. */
  ttl?: number;
}

const GET = commandNamed('GET');
const SET = commandNamed('SET');

/** Implements `fetch`. Callers who ask for the same key at the same time share one read and at most one loader. */
export class ReadThrough {
  readonly #loads = new Map<string, { result?: Promise<string | null> }>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly logger: Logger,
  ) {}

  /** Once this client writes or deletes a key, a load under way is out of date, so it is neither stored nor shared. */
  readonly #forgetLoad = (key: Argument) => {
    this.#loads.delete(idOf(key));
    if (this.#loads.size === 0) this.dispatcher.writeWatchers.delete(this.#forgetLoad);
  };

  async fetch(key: RedisKey, loader: Loader, { ttl }: FetchOptions = {}): Promise<string | null> {
    if (ttl !== undefined && !(ttl > 0 && ttl < 1e12))
      throw invalidArgumentError('The ttl of fetch() is a positive number of seconds.');
    const stored = prefixedKey(this.dispatcher.prefix, Buffer.isBuffer(key) ? key : String(key));
    const id = idOf(stored);
    const load = this.#loads.get(id) ?? {};
    if (load.result) return load.result;
    const isCurrent = () => this.#loads.get(id) === load;
    this.#loads.set(id, load);
    this.dispatcher.writeWatchers.add(this.#forgetLoad);
    return (load.result = this.#readOrLoad(key, loader, ttl, isCurrent).finally(
      () => isCurrent() && this.#forgetLoad(stored),
    ));
  }

  async #readOrLoad(key: RedisKey, loader: Loader, ttl: number | undefined, isCurrent: () => boolean) {
    const cached = await run<string | null>(this.dispatcher, GET, [key]);
    if (cached !== null) return cached;
    const loaded = await loader();
    if (loaded === null || loaded === undefined) return null;
    if (typeof loaded !== 'string' && typeof loaded !== 'number') {
      throw invalidArgumentError(
        'The loader of fetch() must give a string, a number or null. Use JSON.stringify for an object.',
      );
    }
    const value = String(loaded);
    if (!isCurrent()) return value;
    const expiry = ttl === undefined ? [] : ['px', Math.ceil(ttl * 1000)];
    try {
      // A value that arrived while the loader ran is newer, so it stays, and is the answer.
      return (await run<string | null>(this.dispatcher, SET, [key, value, 'nx', 'get', ...expiry])) ?? value;
    } catch (error) {
      this.logger.warn(reasonOf(error), 'fetch() could not store what it loaded');
      return value;
    }
  }
}
