/** An estimate of the calls on the keys of one shape. */
export interface ShapeCalls {
  /** Absent for database 0. */
  db?: number;
  shape: string;
  calls: number;
}

export const MAX_SHAPES_COUNTED = 200;

/** Adds up calls by shape. It forgets the quietest shapes, so that its size is bounded. */
export class ShapeCounter {
  #entries = new Map<string, ShapeCalls>();

  add({ db = 0, shape, calls }: ShapeCalls): void {
    const id = `${db} ${shape}`;
    this.#entries.set(id, { ...(db !== 0 && { db }), shape, calls: calls + (this.#entries.get(id)?.calls ?? 0) });
    if (this.#entries.size > 2 * MAX_SHAPES_COUNTED) this.#entries = new Map(this.#busiestEntries());
  }

  busiest(): ShapeCalls[] {
    return this.#busiestEntries().map(([, entry]) => entry);
  }

  #busiestEntries(): [string, ShapeCalls][] {
    return [...this.#entries].sort(([, a], [, b]) => b.calls - a.calls).slice(0, MAX_SHAPES_COUNTED);
  }
}
