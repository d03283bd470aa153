import { z } from 'zod';
import { ALLOW, type Route } from './route.ts';

export const statusRoutes = {
  getHealth: {
    method: 'GET',
    path: '/healthz',
    summary: 'Whether the process is alive',
    allow: 'open',
    response: z.object({ status: z.literal('ok') }),
  },
  getReadiness: {
    method: 'GET',
    path: '/readyz',
    summary:
      'Whether it can serve: recovery is done, its database answers, its disk is not full and it is not shutting down',
    allow: 'open',
    response: z.object({ status: z.literal('ready') }),
  },
  listCoordinators: {
    method: 'GET',
    path: '/v1/coordinators',
    summary: 'The running coordinators that share the database, and which of them leads',
    allow: ALLOW.read,
    response: z.object({ items: z.array(z.object({ url: z.string(), leader: z.boolean() })) }),
  },
  getMetrics: { method: 'GET', path: '/metrics', summary: "Metrics in Prometheus's text format", allow: ALLOW.read },
} as const satisfies Record<string, Route>;
