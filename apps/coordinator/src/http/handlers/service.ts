import { messageOf, SlotwiseError } from '@slotwise/protocol';
import type { Coordinator } from '../../main.ts';
import type { Handlers } from '../handler.ts';
import type { Metrics } from '../metrics.ts';

export const serviceHandlers = ({ access, log, isDiskFull }: Coordinator, metrics: Metrics) =>
  ({
    getHealth: () => ({ status: 'ok' }),
    async getReadiness() {
      try {
        // Every SDK's request begins by reading this table.
        await access.tokens({ limit: 1 });
      } catch (error) {
        log.error(messageOf(error));
        throw new SlotwiseError('coordinator-unreachable', 'The coordinator cannot read its file. Its log says why.');
      }
      if (isDiskFull()) {
        throw new SlotwiseError(
          'coordinator-unreachable',
          "The coordinator's disk is full or failing. Free some space.",
        );
      }
      return { status: 'ready' };
    },
    async getMetrics({ reply }) {
      reply.type(metrics.contentType).send(await metrics.scrape());
    },
  }) satisfies Partial<Handlers>;
