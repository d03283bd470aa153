/** Named locks, granted in the order asked. */
export class Locks {
  readonly #tails = new Map<string, Promise<unknown>>();
  readonly #dataReleased = new Map<string, number>();

  /** Held by whatever changes a cluster's keys or owners: a migration's attempt, a sweep, a repair, a failover. */
  data<T>(cluster: string, work: () => Promise<T>): Promise<T> {
    return this.#hold(`data ${cluster}`, work).finally(() => this.#dataReleased.set(cluster, performance.now()));
  }

  /** When the data lock was last held, by `performance.now()`. */
  dataHeldAt(cluster: string): number {
    return this.#tails.has(`data ${cluster}`) ? Infinity : (this.#dataReleased.get(cluster) ?? -Infinity);
  }

  /** Held while a node's users change. */
  users<T>(cluster: string, node: string, work: () => Promise<T>): Promise<T> {
    return this.#hold(`users ${cluster} ${node}`, work);
  }

  /** Held while it is settled which server a node is: a re-arming, a failover, a new address. Taken before `users`. */
  server<T>(cluster: string, node: string, work: () => Promise<T>): Promise<T> {
    return this.#hold(`server ${cluster} ${node}`, work);
  }

  /** Held from finding a server free to writing a map on it, so that no two clusters take the same one. */
  admission<T>(work: () => Promise<T>): Promise<T> {
    return this.#hold('admission', work);
  }

  #hold<T>(name: string, work: () => Promise<T>): Promise<T> {
    const result = (this.#tails.get(name) ?? Promise.resolve()).then(work);
    const release = (): unknown => this.#tails.get(name) === tail && this.#tails.delete(name);
    const tail = result.then(release, release);
    this.#tails.set(name, tail);
    return result;
  }
}
