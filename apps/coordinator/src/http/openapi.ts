import { STATUS_CODES } from 'node:http';
import swagger, { type SwaggerTransform } from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import { ERROR_STATUS, IDEMPOTENCY_HEADER, problemSchema, type Route, routes } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';
import { createJsonSchemaTransform } from 'fastify-type-provider-zod';
import { z } from 'zod';
import { version } from '../../../../package.json' with { type: 'json' };

/** The routes whose answer is not JSON. */
const TEXT_TYPES: Record<string, string> = { watchCluster: 'text/event-stream', getMetrics: 'text/plain' };

const TAGS: [string, RegExp][] = [
  ['Plans and migrations', /\/(plans|migrations|compare)/],
  ['Maps', /\/(maps?|events|locate|credentials)\b/],
  ['Diagnosis', /\/(doctor|load|hot|history|clients|check|repair)\b/],
  ['Clusters', /\/clusters/],
  ['Access', /\/(tokens|session|audit)/],
  ['Coordinator', /./],
];

const CHANGE_HEADERS = z.object({
  [IDEMPOTENCY_HEADER]: z
    .string()
    .optional()
    .describe('A change sent again with the same key within a day is made once.'),
});

const PROBLEM = {
  description: `An RFC 9457 problem. Its \`code\` is one of: ${Object.keys(ERROR_STATUS).join(', ')}.`,
  content: { 'application/problem+json': { schema: problemSchema } },
};

function operationOf(name: string, { method, path, summary, allow, query, body, response, status = 200 }: Route) {
  const type = TEXT_TYPES[name] ?? (response && 'application/json');
  const description = STATUS_CODES[status]!;
  const answer = type
    ? { description, content: { [type]: { schema: response ?? z.string() } } }
    : z.null().describe(description);
  return {
    operationId: name,
    summary,
    description: allow === 'open' ? 'Needs no token.' : `Roles: ${allow.join(', ')}.`,
    tags: [TAGS.find(([, paths]) => paths.test(path))![0]],
    security: allow === 'open' ? [] : [{ token: [] }],
    headers: method === 'GET' || allow === 'open' ? undefined : CHANGE_HEADERS,
    querystring: query,
    body,
    response: { [status]: answer, default: PROBLEM },
  };
}

const toJsonSchema = createJsonSchemaTransform({
  zodToJsonConfig: {
    // An answer may gain fields, and a generated client should go on reading it. Only requests have strict objects.
    override({ zodSchema: { _zod }, jsonSchema }) {
      if (_zod.def.type === 'object' && !_zod.def.catchall) delete jsonSchema.additionalProperties;
    },
  },
});

const describeRoute: SwaggerTransform = (document) => {
  const [name, route] =
    Object.entries<Route>(routes).find(
      ([, { method, path }]) => method === document.route.method && path === document.url,
    ) ?? [];
  return toJsonSchema({ ...document, schema: route ? operationOf(name!, route) : { hide: true } });
};

/** Serves `/openapi.json` and its page at `/docs`. Call it before adding the routes that they describe. */
export async function serveOpenApi(app: FastifyInstance): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Slotwise coordinator', version },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    },
    transform: describeRoute,
  });
  await app.register(swaggerUi, {
    routePrefix: '/docs',
    theme: { title: 'Slotwise API' },
    uiConfig: { layout: 'BaseLayout' },
  });
  app.get('/openapi.json', () => app.swagger());
}
