import { Readable } from 'node:stream';
import {
  describeIssues,
  fieldInWords,
  FOR_DESCRIBING,
  IDEMPOTENCY_HEADER,
  type Route,
  type RouteName,
  routes,
  SlotwiseError,
} from '@slotwise/protocol';
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import { z } from 'zod';
import type { Caller } from '../services/access/access.ts';
import type { Leader } from '../leader.ts';
import type { Coordinator } from '../coordinator.ts';
import type { StoredIdempotencyKey } from '../model/store.ts';
import { RequestAudit, isAudited, isChange } from './auditing.ts';
import { Authenticator } from './authenticator.ts';
import { hasBody } from './body-budget.ts';
import type { EventStreams } from './event-streams.ts';
import { leaderHandlers, commonHandlers } from './handlers/index.ts';
import type { LeaderDispatcher } from './leader-dispatcher.ts';
import type { Metrics } from './metrics.ts';
import type { Shutdown } from './shutdown.ts';

declare module 'fastify' {
  interface FastifyRequest {
    caller: Caller | undefined;
    /** Details for the audit entry of a request that names a token only by its id. */
    auditFacts: { name: string; role: string; cluster?: string } | undefined;
  }
}

const NO_FIELDS = z.strictObject({});

/** Checks a query or a body. Where the route has no schema for it, it must be empty. */
function parsed(schema: z.ZodType | undefined, input: unknown, what: string): unknown {
  const result = (schema ?? NO_FIELDS).safeParse(input);
  if (result.success) return schema && result.data;
  // Any option slows parsing, so those that the message needs are given only after a failure.
  const { error } = (schema ?? NO_FIELDS).safeParse(input, FOR_DESCRIBING);
  throw new SlotwiseError('invalid-request', describeIssues(error!, what), {
    template: describeIssues(error!, what, fieldInWords),
  });
}

/** Fastify does not read the body of a GET request, so it would be ignored. */
function assertNoUnreadBody(request: FastifyRequest): void {
  if (request.method === 'GET' && hasBody(request)) {
    throw new SlotwiseError('invalid-request', 'A GET request takes no body. Put its fields in the query.');
  }
}

type AnyHandlers = Partial<Record<RouteName, unknown>>;

/** A request that has been authorized and validated. */
interface ValidRequest {
  name: RouteName;
  query: unknown;
  body: unknown;
  request: FastifyRequest;
  reply: FastifyReply;
}

async function runHandler(
  handlers: AnyHandlers,
  { name, query, body, request, reply }: ValidRequest,
): Promise<unknown> {
  const { caller, params } = request;
  const handler = handlers[name] as (call: object) => unknown;
  const given = handler({ query, body, caller, actor: caller?.token.name, request, reply, ...(params as object) });
  // A reply is a thenable that settles when its event stream ends, so it must not be awaited.
  if (given === reply) return undefined;
  const result = await given;
  if (!(result instanceof Readable)) return (routes[name] as Route).response?.parse(result);
  reply.type('application/json');
  return result;
}

/** Runs one of the leader's handlers, once for each idempotency key and with its audit entry. */
async function runRecorded(leader: Leader, valid: ValidRequest, run: () => Promise<unknown>) {
  const { name, query, body, request, reply } = valid;
  const audited = isAudited(name, body);
  const record = async (markBegun?: () => StoredIdempotencyKey) => {
    const audit = audited ? new RequestAudit(leader.audit, name, request, { query, body }) : undefined;
    try {
      const answer = await leader.audit.withAuditEntry(
        () => ({ audit: audit?.begin(), idempotencyKey: markBegun?.() }),
        run,
        request.caller?.token.name,
      );
      await audit?.succeeded(answer);
      return answer;
    } catch (error) {
      await audit?.failed(error);
      throw error;
    }
  };
  const { caller, params, headers } = request;
  const key = headers[IDEMPOTENCY_HEADER];
  if (!caller || key === undefined || !isChange(name)) return audited ? record() : run();
  const { answer, isReplay } = await leader.idempotencyKeys.once(
    caller,
    String(key),
    [name, params, query, body],
    record,
  );
  if (isReplay) reply.header('idempotency-replayed', 'true');
  return answer;
}

interface Parts {
  streams: EventStreams;
  metrics: Metrics;
  shutdown: Shutdown;
  toLeader: LeaderDispatcher;
}

/**
 * Serves the protocol's routes. A request is authorized, validated, and answered here or by the leader. Validation is
 * not left to Fastify's zod provider, whose errors cannot tell a missing field from a wrong one.
 */
export function serveApi(
  app: FastifyInstance,
  coordinator: Coordinator,
  { streams, metrics, shutdown, toLeader }: Parts,
): void {
  const authenticator = new Authenticator(coordinator);
  const own: AnyHandlers = commonHandlers(coordinator, streams, metrics);
  const ofLeader = new WeakMap<Leader, AnyHandlers>();
  app.decorateRequest('caller');
  app.decorateRequest('auditFacts');

  async function answer(valid: ValidRequest): Promise<unknown> {
    const { name, request, reply } = valid;
    if (name in own) {
      if ('name' in (request.params as object)) await coordinator.refreshMaps();
      return runHandler(own, valid);
    }
    return toLeader.answer(request, reply, isChange(name), (leader) => {
      if (!ofLeader.has(leader)) ofLeader.set(leader, leaderHandlers(leader, authenticator));
      return runRecorded(leader, valid, () => runHandler(ofLeader.get(leader)!, valid));
    });
  }

  for (const [name, route] of Object.entries(routes) as [RouteName, Route][]) {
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
        assertNoUnreadBody(request);
        const query = parsed(querySchema, request.query, 'The query');
        const body = parsed(route.body, request.body ?? {}, 'The body');
        const run = () => answer({ name, query, body, request, reply });
        reply.code(route.status ?? 200);
        const result = await (name === 'getHealth' ? run() : shutdown.track(run));
        return reply.sent ? reply : reply.send(result);
      },
    });
  }
}
