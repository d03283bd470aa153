import { messageOf } from '@slotwise/protocol';
import { LRUCache } from 'lru-cache';
import type { Cluster } from '../../../model/records.ts';
import { resultWithin } from '../../../model/runtime.ts';
import { systemRuntime } from '../../../model/system-runtime.ts';
import { diagnose, type DoctorDependencies, type Examination } from './doctor.ts';

/** A node that hangs must not make a scrape of the metrics time out. */
const TIMEOUT_MS = 2000;
const OLDEST_RESULT_MS = 5 * 60_000;

/** Examines clusters for the metrics: one examination of each at a time, however many ask. */
export class DoctorForMetrics {
  readonly #running = new Map<string, Promise<void>>();
  readonly #latest = new LRUCache<string, Examination>({ ttl: OLDEST_RESULT_MS, ttlAutopurge: true });

  constructor(private readonly doctor: DoctorDependencies) {}

  /** Gives the previous result while a new one is slow to come. */
  async examine(cluster: Cluster): Promise<Examination | undefined> {
    const { id } = cluster;
    if (!this.#running.has(id)) this.#running.set(id, this.#run(cluster));
    await resultWithin(systemRuntime, TIMEOUT_MS, this.#running.get(id)!);
    return this.#latest.get(id);
  }

  async #run({ id, name }: Cluster): Promise<void> {
    try {
      this.#latest.set(id, await diagnose(this.doctor, name, 'monitoring'));
    } catch (error) {
      this.#latest.delete(id);
      this.doctor.controller.ports.log.warn({ cluster: name }, `Not examined for the metrics. ${messageOf(error)}`);
    } finally {
      this.#running.delete(id);
    }
  }
}
