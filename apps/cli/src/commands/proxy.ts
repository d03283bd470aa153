import { hostname } from 'node:os';
import { type ListenOptions, resolveListening, untilSignal } from '@slotwise/coordinator/listening';
import { type Command, Option } from 'commander';
import { version } from '../../../../package.json' with { type: 'json' };
import { type Cli, define, withCli } from '../define.ts';
import type { GlobalOptions } from '../endpoint.ts';
import { badInput } from '../exit.ts';
import { readText } from '../files.ts';
import { numberIn } from '../values.ts';
import { printable, replyLines } from '../views/reply.ts';
import { addListenOptions } from './listen-options.ts';

interface DataOptions {
  redisCa?: string;
  redisCert?: string;
  redisKey?: string;
  commandTimeout: number;
}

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
  logLevel: string;
}

const addDataOptions = (command: Command) =>
  command
    .option(
      '--command-timeout <ms>',
      'the longest that a command may take',
      numberIn('--command-timeout', 1, 2 ** 31 - 1),
      10_000,
    )
    .addOption(new Option('--redis-ca <file>', "the PEM certificate of the nodes' CA").env('SLOTWISE_REDIS_CA_FILE'))
    .addOption(
      new Option('--redis-cert <file>', 'a PEM certificate, for nodes that ask for one').env(
        'SLOTWISE_REDIS_CERT_FILE',
      ),
    )
    .addOption(new Option('--redis-key <file>', "that certificate's PEM key").env('SLOTWISE_REDIS_KEY_FILE'));

/** The SDK's options for reaching a cluster, from those of the command line. */
async function routerOptions({ endpoint }: Cli, cluster: string, command: Command) {
  const { ca, redisCa, redisCert, redisKey, commandTimeout } = command.optsWithGlobals<GlobalOptions & DataOptions>();
  if (!redisCert !== !redisKey) throw badInput('Give --redis-cert and --redis-key together.');
  const read = async (file: string | undefined) => {
    const text = file ? await readText(file) : undefined;
    if (text?.includes('-----BEGIN ') === false) throw badInput(`${file} is not a PEM file.`);
    return text;
  };
  return {
    coordinator: endpoint.url,
    cluster,
    token: endpoint.token ?? '',
    commandTimeout,
    coordinatorTls: { ca: await read(ca) },
    tls: { ca: await read(redisCa), cert: await read(redisCert), key: await read(redisKey) },
  };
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
      name: options.name ?? `proxy on ${hostname()}`,
    },
    tls: tls && { cert: String(tls.cert), key: String(tls.key) },
    password: options.passwordFrom === undefined ? undefined : await readPassword(options.passwordFrom),
    passwordTimeoutMs: options.passwordTimeout,
    maxHeldBytes: options.maxBufferMb * 2 ** 20,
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
    .option('--no-report-hot-keys', 'keep the names of sampled keys from the coordinator');
  addDataOptions(command).action(withCli(proxy));
}

async function exec(
  cli: Cli,
  cluster: string,
  [name, ...args]: string[],
  _: DataOptions,
  command: Command,
): Promise<void> {
  if (/subscribe$/i.test(name!))
    throw badInput('A subscription is not one command. Use redis-cli through slotwise proxy.');
  const { connect } = await import('@slotwise/client');
  const client = await connect({
    ...(await routerOptions(cli, cluster, command)),
    name: 'slotwise exec',
    stringNumbers: true,
  });
  try {
    // In upper case, HGETALL gives a list as it does in redis-cli.
    const reply = await client.callBuffer(name!.trim().toUpperCase(), ...args);
    cli.out.show(printable(reply), replyLines);
  } finally {
    client.disconnect();
  }
}

export function addExecCommand(program: Command): void {
  const command = define(
    program,
    'exec <cluster> <command...>',
    'Run one Redis command on the node that has its keys',
    'exec cache HGETALL customer:42',
    'exec cache ZRANGEBYSCORE scores -inf 100',
  );
  // Arguments such as -inf are the Redis command's.
  addDataOptions(command).allowUnknownOption().action(withCli(exec));
}
