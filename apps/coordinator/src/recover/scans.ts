import { SlotwiseError } from '@slotwise/protocol';

const SCANS_AT_ONCE = 4;

/** The checks and repairs under way. They hold a cluster's data lock for as long as its keys take, so they give way. */
export class Scans {
  readonly #running = new Map<AbortController, string>();

  async run<T>(name: string, scan: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.#of(name).length >= SCANS_AT_ONCE) {
      throw new SlotwiseError(
        'too-many-requests',
        `${SCANS_AT_ONCE} checks or repairs of ${name} are under way already.`,
      );
    }
    const controller = new AbortController();
    this.#running.set(controller, name);
    return scan(controller.signal).finally(() => this.#running.delete(controller));
  }

  interrupt(name: string, reason: string): void {
    const error = new SlotwiseError('illegal-transition', `The scan gave way, and can be run again. ${reason}`);
    for (const controller of this.#of(name)) controller.abort(error);
  }

  #of(name: string): AbortController[] {
    return [...this.#running].flatMap(([controller, cluster]) => (cluster === name ? controller : []));
  }
}
