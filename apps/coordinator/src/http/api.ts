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
import { AuditTrail, isAudited, isChange } from './auditing.ts';
import type { Feed } from './feed.ts';
import { Gate } from './gate.ts';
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

/** Serves each route of the protocol's table: gate, schemas, idempotency key, handler, audit. */
export function serveApi(
  app: FastifyInstance,
  coordinator: Coordinator,
  { feed, metrics, shutdown }: { feed: Feed; metrics: Metrics; shutdown: Shutdown },
): void {
  const gate = new Gate(coordinator);
  const handlers = createHandlers(coordinator, gate, feed, metrics);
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
        if (route.allow !== 'open') request.caller = await gate.admit(request, route.allow);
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
          // Awaiting a reply would last as long as its event stream.
          if (given === reply) return undefined;
          const result = await given;
          if (!(result instanceof Readable)) return route.response?.parse(result);
          reply.type('application/json');
          return result;
        };
        const runRecorded = async (markBegun?: () => StoredIdempotencyKey) => {
          const trail = audited ? new AuditTrail(coordinator.audit, name, request, { query, body }) : undefined;
          try {
            const answer = await coordinator.audit.withAuditEntry(
              () => ({ audit: trail?.begin(), idempotencyKey: markBegun?.() }),
              run,
            );
            await trail?.succeeded(answer);
            return answer;
          } catch (error) {
            await trail?.failed(error);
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
        const answer = await (name === 'getHealth' ? run() : shutdown.admit(runOnce));
        return reply.sent ? reply : reply.send(answer);
      },
    });
  }
}
