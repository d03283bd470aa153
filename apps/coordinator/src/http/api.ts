import { describeIssues, type Route, type RouteName, routes, SlotwiseError } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';
import type { z } from 'zod';
import type { Caller } from '../access/access.ts';
import type { Coordinator } from '../coordinator.ts';
import type { Feed } from './feed.ts';
import { Gate } from './gate.ts';
import { createHandlers } from './handlers/index.ts';

declare module 'fastify' {
  interface FastifyRequest {
    caller: Caller | undefined;
  }
}

function parsed(schema: z.ZodType | undefined, input: unknown, what: string): unknown {
  const result = schema?.safeParse(input, { reportInput: true });
  if (!result || result.success) return result?.data;
  throw new SlotwiseError('invalid-request', describeIssues(result.error, what));
}

/** Serves each route of the protocol's table: gate, schemas, handler. */
export function serveApi(app: FastifyInstance, coordinator: Coordinator, feed: Feed): void {
  const gate = new Gate(coordinator);
  const handlers = createHandlers(coordinator, gate, feed);
  app.decorateRequest('caller');

  for (const [name, route] of Object.entries(routes) as [RouteName, Route][]) {
    const handler = handlers[name] as ((call: object) => unknown) | undefined;
    if (!handler) continue;
    app.route({
      method: route.method,
      url: route.path,
      exposeHeadRoute: name !== 'watchCluster',
      onRequest(request, reply, done) {
        reply.header('cache-control', 'no-store');
        if (route.allow !== 'open') request.caller = gate.admit(request, route.allow);
        done();
      },
      async handler(request, reply) {
        const { caller } = request;
        const query = parsed(route.query, request.query, 'The query');
        const body = parsed(route.body, request.body ?? {}, 'The body');
        reply.code(route.status ?? 200);
        const actor = caller?.token.name;
        const answer = await handler({ ...(request.params as object), query, body, caller, actor, request, reply });
        return reply.sent ? reply : reply.send(route.response?.parse(answer));
      },
    });
  }
}
