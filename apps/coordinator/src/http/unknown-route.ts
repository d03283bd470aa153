import { SlotwiseError } from '@slotwise/protocol';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { hasBody } from './body-budget.ts';

/** Answers a request that no route matches, or gives undefined. */
export type Fallback = (request: FastifyRequest, reply: FastifyReply) => FastifyReply | undefined;

const notFound = ({ method, url }: FastifyRequest) =>
  new SlotwiseError('not-found', `There is no ${method} ${url.split('?')[0]}. The routes are listed at /docs.`);

/** Refuses a request that no route matches, unless `fallback` answers it. */
export function refuseUnknownRoutes(app: FastifyInstance, fallback: Fallback): void {
  // Fastify would read the whole body before it answers that there is no such route.
  app.addHook('onRequest', (request, _, done) =>
    done(request.is404 && hasBody(request) ? notFound(request) : undefined),
  );
  app.setNotFoundHandler((request, reply) => fallback(request, reply) ?? reply.send(notFound(request)));
}
