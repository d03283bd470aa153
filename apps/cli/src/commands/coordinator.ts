import { IDEMPOTENCY_HEADER, request, routes } from '@slotwise/protocol';
import { type Command, Option } from 'commander';
import { DEFAULT_DATA_DIR } from '@slotwise/coordinator/admin-token';
import type { DemoOptions } from '../demo/demo.ts';
import { collect, define, withCli } from '../define.ts';
import { badInput, EXIT } from '../exit.ts';
import { readJson } from '../files.ts';
import type { ServeOptions } from '@slotwise/coordinator/serve';
import { safeJson } from '../terminal.ts';
import { each, listOf } from '../values.ts';
import { clusterListLines } from '../views/cluster.ts';
import { addListenOptions } from './listen-options.ts';

export function addServeCommand(program: Command): void {
  const command = define(
    program,
    'serve',
    'Run the coordinator and its console',
    'serve --data /var/lib/slotwise',
    'serve --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem',
    'serve --database postgres://slotwise@db/slotwise',
  );
  addListenOptions(command, 7070)
    .option('--data <dir>', 'the folder for its SQLite file and admin token', DEFAULT_DATA_DIR)
    .addOption(
      new Option('--database <url>', 'a PostgreSQL database to share with other coordinators, in place of SQLite').env(
        'SLOTWISE_DATABASE',
      ),
    )
    .option('--advertise <url>', 'where the other coordinators reach this one; by default its own host and port')
    .option('--allow-host <name>', 'also answer to this name; may be repeated', each(listOf))
    .option('--trust-proxy <address>', 'believe X-Forwarded headers from this address or CIDR range', each(listOf))
    .action(async (_, command: Command) =>
      (await import('@slotwise/coordinator/serve')).serve(command.optsWithGlobals<ServeOptions>()),
    );
}

export function addDemoCommand(program: Command): void {
  define(
    program,
    'demo',
    'Run four Redis servers and a coordinator on loopback, and add a node under checked traffic',
    'demo',
    'demo --once --keys 2000000',
  )
    .option('--once', 'add the fourth node, print what happened and exit')
    .option('--keys <count>', 'how many customers to load', '200,000')
    .action(async (options: DemoOptions) => (await import('../demo/demo.ts')).demo(options));
}

export function addServiceCommands(program: Command): void {
  define(program, 'status', 'Show whether the coordinator is ready and its clusters are healthy', 'status').action(
    withCli(async ({ api, endpoint, out }) => {
      const { status } = await api.getReadiness({});
      const { name, role } = await api.getSession({});
      const { items: coordinators } = await api.listCoordinators({});
      const clusters = await collect((query) => api.listClusters({ query }));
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
