import { hostname } from 'node:os';
import { type ListenOptions, resolveListening, untilSignal } from '@slotwise/coordinator/listening';
import type { Command } from 'commander';
import { version } from '../../../../package.json' with { type: 'json' };
import { type Cli, define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { readText } from '../files.ts';
import { numberIn } from '../option-values.ts';
import { addDataOptions, type DataOptions, routerOptions } from './data-options.ts';
import { addListenOptions } from './listen-options.ts';

interface ProxyOptions extends DataOptions, ListenOptions {
  cluster: string;
  port: number;
  workers: number;
  name?: string;
  passwordFrom?: string;
  passwordTimeout: number;
  mapCacheFile?: string;
  metricsPort?: number;
  maxConnections: number;
  maxBlocked: number;
  maxBufferMb: number;
  reportHotKeys: boolean;
  splitTransactions?: boolean;
  logLevel: string;
}

async function readPassword(source: string): Promise<string> {
  const [, kind, name] = /^\s*(env|file)\s*:\s*(\S.*?)\s*$/is.exec(source) ?? [];
  if (!name) throw badInput('--password-from is written env:NAME or file:PATH.');
  const text = kind!.toLowerCase() === 'env' ? process.env[name] : await readText(name);
  // Editors add line ends. Spaces may belong to the password.
  const password = text?.replace(/[\r\n]+$/, '');
  if (!password) throw badInput(`--password-from names ${name}, which is empty or not set.`);
  return password;
}

async function proxy(cli: Cli, options: ProxyOptions, command: Command): Promise<void> {
  const { host, tls } = await resolveListening(options);
  const { port, workers, maxConnections, metricsPort, logLevel, mapCacheFile, reportHotKeys } = options;
  const config = {
    ...{ version, host, port, workers, maxConnections, metricsPort, logLevel },
    router: {
      ...(await routerOptions(cli, options.cluster, command)),
      ...{ mapCacheFile, reportHotKeys, maxExclusiveConnections: options.maxBlocked },
      splitTransactions: options.splitTransactions,
      name: options.name ?? `proxy on ${hostname()}`,
    },
    tls: tls && { cert: String(tls.cert), key: String(tls.key) },
    password: options.passwordFrom === undefined ? undefined : await readPassword(options.passwordFrom),
    passwordTimeoutMs: options.passwordTimeout,
    maxBufferedBytes: options.maxBufferMb * 2 ** 20,
  };
  await (await import('@slotwise/proxy')).runProxy(config, untilSignal());
  // A client that never reads its last replies would keep its socket, and so the process, alive.
  process.exit();
}

export function addProxyCommand(program: Command): void {
  const command = define(
    program,
    'proxy',
    'Serve a cluster to Redis clients in any language, as one Redis',
    'proxy --cluster cache',
    'proxy --cluster cache --host 0.0.0.0 --tls-cert cert.pem --tls-key key.pem --workers 4',
  ).requiredOption('--cluster <name>', 'the cluster');
  addListenOptions(command, 6380)
    .option('--workers <count>', 'processes that share the port', numberIn('--workers', 1, 256), 1)
    .option('--password-from <source>', 'a password to accept besides tokens: env:NAME or file:PATH')
    .option(
      '--password-timeout <ms>',
      'the time that a client has to give a password',
      numberIn('--password-timeout', 100, 2 ** 31 - 1),
      60_000,
    )
    .option('--map-cache-file <file>', 'keep the map here, to start while the coordinator is down')
    .option('--metrics-port <port>', 'serve /healthz, /readyz and /metrics', numberIn('--metrics-port', 0, 65_535))
    .option('--name <name>', 'how it appears under Clients')
    .option('--max-connections <count>', 'for each worker', numberIn('--max-connections', 1, 1e7), 20_000)
    .option(
      '--max-blocked <count>',
      "a worker's blocking commands and WATCHes on one node",
      numberIn('--max-blocked', 1, 1e7),
      1000,
    )
    .option(
      '--max-buffer-mb <size>',
      'the requests and replies that a worker may hold',
      numberIn('--max-buffer-mb', 1, 2048),
      512,
    )
    .option('--split-transactions', 'let an unwatched MULTI span slots, atomic only on each node')
    .option('--no-report-hot-keys', 'keep the names of sampled keys from the coordinator');
  addDataOptions(command).action(withCli(proxy));
}
