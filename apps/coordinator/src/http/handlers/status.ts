import { isOutage, messageOf, SlotwiseError } from '@slotwise/protocol';
import type { Coordinator } from '../../coordinator.ts';
import type { Handlers } from '../handler.ts';
import type { Metrics } from '../metrics.ts';

export const statusHandlers = ({ access, log, store, election }: Coordinator, metrics: Metrics) =>
  ({
    getHealth: () => ({ status: 'ok' }),
    async getReadiness() {
      if (isOutage(election.outage)) throw election.outage;
      try {
        // No SDK can be served unless the tokens can be read.
        await access.tokens({ limit: 1 });
      } catch (error) {
        if (isOutage(error)) throw error;
        log.error(messageOf(error));
        throw new SlotwiseError(
          'coordinator-unreachable',
          'The coordinator cannot read its database. Its log says why.',
        );
      }
      if (store.isFull()) {
        throw new SlotwiseError(
          'coordinator-unreachable',
          "The coordinator's disk is full or failing. Free some space.",
        );
      }
      return { status: 'ready' };
    },
    async listCoordinators() {
      await election.refresh();
      const { roster, leader, outage, member } = election;
      if (outage) throw outage;
      // A coordinator that has restarted has two leases until the old one runs out.
      const urls = new Set([member, ...roster!.members].map(({ url }) => url));
      return { items: [...urls].sort().map((url) => ({ url, leader: url === leader?.url })) };
    },
    async getMetrics({ reply }) {
      reply.type(metrics.contentType).send(await metrics.scrape());
    },
  }) satisfies Partial<Handlers>;
