import { IDEMPOTENCY_HEADER, request, routes } from '@slotwise/protocol';
import type { Command } from 'commander';
import { readAllPages, define, withCli } from '../define-command.ts';
import { badInput, EXIT } from '../exit.ts';
import { readJson } from '../files.ts';
import { safeJson } from '../terminal.ts';
import { clusterListLines } from '../views/cluster.ts';

export function addCoordinatorCommands(program: Command): void {
  define(program, 'status', 'Show whether the coordinator is ready and its clusters are healthy', 'status').action(
    withCli(async ({ api, endpoint, out }) => {
      const { status } = await api.getReadiness({});
      const { name, role } = await api.getSession({});
      const { items: coordinators } = await api.listCoordinators({});
      const clusters = await readAllPages((query) => api.listClusters({ query }));
      if (clusters.some(({ health }) => health !== 'healthy')) process.exitCode = EXIT.needsAttention;
      out.show({ status, token: { name, role }, coordinators, clusters }, () => [
        `The coordinator at ${endpoint.url} is ${status}. You are ${name}, with the role ${role}.`,
        ...coordinators.map(({ url, leader }) => `  ${url} ${leader ? 'leads' : 'stands by'}`),
        ...clusterListLines(clusters),
      ]);
    }),
  );

  define(program, 'metrics', "Print the coordinator's Prometheus metrics", 'metrics').action(
    withCli(async ({ endpoint, out }) =>
      out.show(
        (await (await request(endpoint, routes.getMetrics.path)).text()).trimEnd().split('\n'),
        (lines) => lines,
      ),
    ),
  );

  define(
    program,
    'api <method> <path>',
    'Call any route, and print its JSON',
    'api GET /v1/clusters',
    'api POST /v1/clusters --body new.json',
  )
    .option('--body <file>', 'a JSON file, or - for standard input')
    .option('--idempotency-key <key>', 'make the change once, however often this is run')
    .action(
      withCli(
        async ({ endpoint }, method: string, path: string, options: { body?: string; idempotencyKey?: string }) => {
          if (!path.startsWith('/')) throw badInput('A path begins with /, as in /v1/clusters.');
          if (/\/events\b/.test(path)) throw badInput('Follow an event stream with slotwise watch.');
          const response = await request(endpoint, path, {
            method: method.toUpperCase(),
            body: options.body && (await readJson(options.body)),
            headers: options.idempotencyKey ? { [IDEMPOTENCY_HEADER]: options.idempotencyKey } : {},
          });
          const text = await response.text();
          process.stdout.write(text.startsWith('{') ? `${safeJson(JSON.parse(text), 2)}\n` : text);
        },
      ),
    );
}
