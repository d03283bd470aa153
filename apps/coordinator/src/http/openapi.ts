import { STATUS_CODES } from 'node:http';
import swagger from '@fastify/swagger';
import swaggerUi from '@fastify/swagger-ui';
import { ERROR_STATUS, IDEMPOTENCY_HEADER, problemSchema, type Route, routes } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';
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

function jsonSchemaOf(schema: z.ZodType, io: 'input' | 'output') {
  const { $schema, ...rest } = z.toJSONSchema(schema, { io, unrepresentable: 'any' });
  // An answer may gain fields, and a generated client should go on reading it.
  const lenient = (key: string, value: unknown) => (key === 'additionalProperties' && !value ? undefined : value);
  return io === 'input' ? rest : (JSON.parse(JSON.stringify(rest, lenient)) as typeof rest);
}

function parametersOf({ method, path, query, allow }: Route): object[] {
  const text = { type: 'string' };
  const { properties = {}, required = [] } = query ? jsonSchemaOf(query, 'input') : {};
  const description = 'A change sent again with the same key within a day is made once.';
  return [
    ...Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({ name, in: 'path', required: true, schema: text })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: 'query',
      required: required.includes(name),
      description: typeof schema === 'object' ? schema.description : undefined,
      schema,
    })),
    ...(method === 'GET' || allow === 'open'
      ? []
      : [{ name: IDEMPOTENCY_HEADER, in: 'header', description, schema: text }]),
  ];
}

function operationOf(name: string, route: Route): object {
  const { summary, allow, body, response, status = 200 } = route;
  const textType = TEXT_TYPES[name];
  const content = response
    ? { 'application/json': { schema: jsonSchemaOf(response, 'output') } }
    : textType && { [textType]: { schema: { type: 'string' } } };
  return {
    operationId: name,
    summary,
    description: allow === 'open' ? 'Needs no token.' : `Roles: ${allow.join(', ')}.`,
    tags: [TAGS.find(([, paths]) => paths.test(route.path))![0]],
    security: allow === 'open' ? [] : [{ token: [] }],
    parameters: parametersOf(route),
    requestBody: body && { required: true, content: { 'application/json': { schema: jsonSchemaOf(body, 'input') } } },
    responses: {
      [status]: { description: STATUS_CODES[status], content },
      default: { $ref: '#/components/responses/Problem' },
    },
  };
}

function openApiDocument(): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const [name, route] of Object.entries<Route>(routes)) {
    (paths[route.path.replace(/:(\w+)/g, '{$1}')] ??= {})[route.method.toLowerCase()] = operationOf(name, route);
  }
  const Problem = {
    description: `An RFC 9457 problem. Its \`code\` is one of: ${Object.keys(ERROR_STATUS).join(', ')}.`,
    content: { 'application/problem+json': { schema: jsonSchemaOf(problemSchema, 'output') } },
  };
  return {
    openapi: '3.1.0',
    info: { title: 'Slotwise coordinator', version },
    paths,
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } }, responses: { Problem } },
  };
}

/** `/openapi.json`, made from the route table on first use, and its page at `/docs`. Neither holds any data. */
export async function serveOpenApi(app: FastifyInstance): Promise<void> {
  await app.register(swagger, { openapi: {}, transformObject: openApiDocument });
  await app.register(swaggerUi, {
    routePrefix: '/docs',
    theme: { title: 'Slotwise API' },
    uiConfig: { layout: 'BaseLayout' },
  });
  app.get('/openapi.json', () => app.swagger());
}
