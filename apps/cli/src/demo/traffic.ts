import { setTimeout as sleep } from 'node:timers/promises';
import type { Customers } from './customers.ts';

export interface TrafficShape {
  callers: number;
  /** Each caller's rest between calls. */
  restMs: number;
  /** Most calls go to the first few customers, and a fifth of all to one. */
  skewed?: boolean;
}

const HOT_CUSTOMER = 42;

/** Runs 70% reads, 20% updates and 10% counted claims. The function returned stops that, and resolves when it has. */
export function startTraffic(customers: Customers, { callers, restMs, skewed }: TrafficShape): () => Promise<void> {
  let running = true;
  const pick = () => {
    if (!skewed) return Math.floor(Math.random() * customers.count);
    return Math.random() < 0.2 ? HOT_CUSTOMER % customers.count : Math.floor(Math.random() ** 3 * customers.count);
  };
  const loops = Array.from({ length: callers }, async () => {
    while (running) {
      const [id, kind] = [pick(), Math.random()];
      await (kind < 0.7 ? customers.read(id) : kind < 0.9 ? customers.update(id) : customers.countClaim(id));
      await sleep(restMs);
    }
  });
  return async () => {
    running = false;
    await Promise.all(loops);
  };
}
