import { isOutage, messageOf, SlotwiseError } from '@slotwise/protocol';
import type { RunningMember } from '../../member.ts';
import type { Handlers } from '../handler.ts';
import type { Metrics } from '../metrics.ts';

export const serviceHandlers = ({ access, log, store, election }: RunningMember, metrics: Metrics) =>
  ({
    getHealth: () => ({ status: 'ok' }),
    async getReadiness() {
      if (isOutage(election.outage)) throw election.outage;
      try {
        // Every SDK's request begins by reading this table.
        await access.tokens({ limit: 1 });
      } catch (error) {
        if (isOutage(error)) throw error;
        log.error(messageOf(error));
        throw new SlotwiseError('coordinator-unreachable', 'The coordinator cannot read its file. Its log says why.');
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
      // One that was restarted has two leases until the old one runs out.
      const urls = new Set([member, ...roster!.members].map(({ url }) => url));
      return { items: [...urls].sort().map((url) => ({ url, leader: url === leader?.url })) };
    },
    async getMetrics({ reply }) {
      reply.type(metrics.contentType).send(await metrics.scrape());
    },
  }) satisfies Partial<Handlers>;
