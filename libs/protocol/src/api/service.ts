import { z } from 'zod';
import { ALLOW, type Route } from './route.ts';

export const serviceRoutes = {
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
      'Whether it can serve: recovery is done, its file can be read, its disk is not full and it is not shutting down',
    allow: 'open',
    response: z.object({ status: z.literal('ready') }),
  },
  getMetrics: { method: 'GET', path: '/metrics', summary: "Metrics in Prometheus's text format", allow: ALLOW.read },
} as const satisfies Record<string, Route>;
