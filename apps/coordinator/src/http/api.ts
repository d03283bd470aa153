import { Readable } from 'node:stream';
import {
  describeIssues,
  IDEMPOTENCY_HEADER,
  type Route,
  type RouteName,
  routes,
  SlotwiseError,
} from '@slotwise/protocol';
import type { FastifyInstance, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Caller } from '../services/access/access.ts';
import type { Coordinator } from '../main.ts';
import type { StoredIdempotencyKey } from '../model/store.ts';
import { RequestAudit, isAudited, isChange } from './auditing.ts';
import type { EventStreams } from './event-streams.ts';
import { Authenticator } from './authenticator.ts';
import { createHandlers } from './handlers/index.ts';
import type { Metrics } from './metrics.ts';
import type { Shutdown } from './shutdown.ts';

declare module 'fastify' {
  interface FastifyRequest {
    caller: Caller | undefined;
  }
}

const NO_FIELDS = z.strictObject({});

/** Checks a query or a body. Where the route has no schema for it, it must be empty. */
function parsed(schema: z.ZodType | undefined, input: unknown, what: string): unknown {
  const result = (schema ?? NO_FIELDS).safeParse(input, { reportInput: true });
  if (result.success) return schema && result.data;
  throw new SlotwiseError('invalid-request', describeIssues(result.error, what));
}

/** Fastify does not read the body of a GET request, so it would be ignored. */
function assertNoUnreadBody({ method, headers }: FastifyRequest): void {
  if (method === 'GET' && (Number(headers['content-length']) > 0 || headers['transfer-encoding'])) {
    throw new SlotwiseError('invalid-request', 'A GET request takes no body. Put its fields in the query.');
  }
}

/** Serves the protocol's routes. A request is authorized, validated, checked for a repeat, handled and audited. */
export function serveApi(
  app: FastifyInstance,
  coordinator: Coordinator,
  { feed, metrics, shutdown }: { feed: EventStreams; metrics: Metrics; shutdown: Shutdown },
): void {
  const authenticator = new Authenticator(coordinator);
  const handlers = createHandlers(coordinator, authenticator, feed, metrics);
  app.decorateRequest('caller');

  for (const [name, route] of Object.entries(routes) as [RouteName, Route][]) {
    const handler = handlers[name] as (call: object) => unknown;
    const changes = isChange(name);
    const querySchema = route.query?.strict();
    app.route({
      method: route.method,
      url: route.path,
      bodyLimit: route.bodyLimit,
      exposeHeadRoute: name !== 'watchCluster',
      async onRequest(request, reply) {
        reply.header('cache-control', 'no-store');
        if (name !== 'getHealth') shutdown.assertNotBegun();
        if (route.allow !== 'open') request.caller = await authenticator.authorize(request, route.allow);
      },
      async handler(request, reply) {
        const { caller, params } = request;
        assertNoUnreadBody(request);
        const query = parsed(querySchema, request.query, 'The query');
        const body = parsed(route.body, request.body ?? {}, 'The body');
        const audited = isAudited(name, body);
        const call = { ...(params as object), query, body, caller, actor: caller?.token.name, request, reply };
        const run = async () => {
          const given = handler(call);
          // A reply is a thenable that settles when its event stream ends, so it must not be awaited.
          if (given === reply) return undefined;
          const result = await given;
          if (!(result instanceof Readable)) return route.response?.parse(result);
          reply.type('application/json');
          return result;
        };
        const runRecorded = async (markBegun?: () => StoredIdempotencyKey) => {
          const audit = audited ? new RequestAudit(coordinator.audit, name, request, { query, body }) : undefined;
          try {
            const answer = await coordinator.audit.withAuditEntry(
              () => ({ audit: audit?.begin(), idempotencyKey: markBegun?.() }),
              run,
            );
            await audit?.succeeded(answer);
            return answer;
          } catch (error) {
            await audit?.failed(error);
            throw error;
          }
        };
        const key = request.headers[IDEMPOTENCY_HEADER];
        const runOnce = async () => {
          if (!caller || key === undefined || !changes) return audited ? runRecorded() : run();
          const { answer, isReplay } = await coordinator.idempotencyKeys.once(
            caller,
            String(key),
            [name, params, query, body],
            runRecorded,
          );
          if (isReplay) reply.header('idempotency-replayed', 'true');
          return answer;
        };
        reply.code(route.status ?? 200);
        const answer = await (name === 'getHealth' ? run() : shutdown.track(runOnce));
        return reply.sent ? reply : reply.send(answer);
      },
    });
  }
}
