/** The part of a Redis client that the demo uses. */
export interface Store {
  get(key: string): Promise<string | null>;
  set(key: string, value: string): Promise<unknown>;
  incr(key: string): Promise<number>;
  mget(keys: string[]): Promise<(string | null)[]>;
  mset(entries: string[]): Promise<unknown>;
}

export interface Counts {
  calls: number;
  errors: number;
  /** Reads that found nothing, each of which would have gone to the database. */
  misses: number;
  /** Answers that show an acknowledged write undone or doubled. */
  lostWrites: number;
  longestCallMs: number;
}

const BATCH = 1000;
const COUNTERS = 100;
const COVERS = ['home', 'motor', 'travel', 'life'];

const keyOf = (id: number) => `customer:${id}`;
const recordOf = (id: number, revision: number) =>
  JSON.stringify({
    id,
    name: `Customer ${id}`,
    cover: COVERS[id % 4],
    premium: 200 + (id % 900),
    status: 'active',
    revision,
    // A few customers have many vehicles, so that keys differ in size.
    vehicles: id % 50 === 49 ? Array.from({ length: id % 61 }, (_, at) => `V${id}-${at}`) : undefined,
  });

/** An insurer's cached customers. The expected values are kept in memory, so that every answer can be checked. */
export class Customers {
  readonly tally: Counts = { calls: 0, errors: 0, misses: 0, lostWrites: 0, longestCallMs: 0 };
  readonly #revisions: Uint32Array;
  readonly #claims = new Uint32Array(COUNTERS);
  /** The keys that are not checked, since a call on them is under way or their last write failed. */
  readonly #unsettled = new Set<string>();

  constructor(
    private readonly store: Store,
    readonly count: number,
  ) {
    this.#revisions = new Uint32Array(count);
  }

  /** How many keys exist: one for each customer, and one for each counter in use. */
  get keys(): number {
    return this.count + this.#claims.filter(Boolean).length;
  }

  async load(onProgress: (loaded: number) => void): Promise<void> {
    for (const ids of this.#batches()) {
      await this.store.mset(ids.flatMap((id) => [keyOf(id), recordOf(id, 0)]));
      onProgress(ids.at(-1)! + 1);
    }
  }

  read(id: number): Promise<void> {
    return this.#call(keyOf(id), 'read', async (key) => this.#check(id, await this.store.get(key)));
  }

  update(id: number): Promise<void> {
    return this.#call(keyOf(id), 'write', async (key) => {
      await this.store.set(key, recordOf(id, this.#revisions[id]! + 1));
      this.#revisions[id]!++;
    });
  }

  countClaim(id: number): Promise<void> {
    const branch = id % COUNTERS;
    return this.#call(`claims:${branch}`, 'write', async (key) => {
      const total = await this.store.incr(key);
      if (total !== this.#claims[branch]! + 1) this.tally.lostWrites++;
      this.#claims[branch] = total;
    });
  }

  /** Reads everything back. Call it once the traffic has stopped. */
  async audit(): Promise<void> {
    for (const ids of this.#batches()) {
      const records = await this.store.mget(ids.map(keyOf));
      for (const [at, id] of ids.entries()) if (!this.#unsettled.has(keyOf(id))) this.#check(id, records[at]!);
    }
    for (const [branch, total] of this.#claims.entries()) {
      const key = `claims:${branch}`;
      if (!this.#unsettled.has(key) && Number(await this.store.get(key)) !== total) this.tally.lostWrites++;
    }
  }

  #check(id: number, record: string | null): void {
    if (record === null) this.tally.misses++;
    else if (record !== recordOf(id, this.#revisions[id]!)) this.tally.lostWrites++;
  }

  async #call(key: string, kind: 'read' | 'write', work: (key: string) => Promise<void>): Promise<void> {
    if (this.#unsettled.has(key)) return;
    this.#unsettled.add(key);
    const started = performance.now();
    try {
      await work(key);
      this.#unsettled.delete(key);
    } catch {
      this.tally.errors++;
      if (kind === 'read') this.#unsettled.delete(key);
    }
    this.tally.calls++;
    this.tally.longestCallMs = Math.max(this.tally.longestCallMs, performance.now() - started);
  }

  *#batches(): Generator<number[]> {
    for (let from = 0; from < this.count; from += BATCH) {
      yield Array.from({ length: Math.min(BATCH, this.count - from) }, (_, at) => from + at);
    }
  }
}
