import { lookup } from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { fileURLToPath } from 'node:url';
import { messageOf, SlotwiseError } from '@slotwise/protocol';
import { pino } from 'pino';
import { loadAdminToken } from './services/access/admin-token.ts';
import { openCoordinator } from './main.ts';
import { type App, type AppOptions, createApp } from './http/app.ts';

export interface ServeOptions {
  port: number;
  host: string;
  data: string;
  logLevel: string;
  tlsCert?: string;
  tlsKey?: string;
  allowPlaintext?: boolean;
  allowHost?: string[];
  trustProxy?: string[];
}

const SHORTEST_EXPOSED_TOKEN = 16;

const refuse = (message: string) => new SlotwiseError('invalid-request', message);

function readTls({ tlsCert, tlsKey }: ServeOptions): AppOptions['tls'] {
  if (!tlsCert && !tlsKey) return undefined;
  if (!tlsCert || !tlsKey) throw refuse('Give --tls-cert and --tls-key together.');
  try {
    const tls = { cert: readFileSync(tlsCert), key: readFileSync(tlsKey) };
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw refuse(`Cannot use ${tlsCert} and ${tlsKey} as a PEM certificate and its key: ${messageOf(error)}`);
  }
}

async function isLoopback(host: string): Promise<boolean> {
  const addresses = host === '' ? [] : await lookup(host, { all: true });
  return addresses.length > 0 && addresses.every(({ address }) => address.startsWith('127.') || address === '::1');
}

/** Runs a coordinator until SIGINT or SIGTERM. */
export async function serve(options: ServeOptions): Promise<void> {
  const host = options.host.trim().replace(/^\[(.*)\]$/, '$1');
  const tls = readTls(options);
  const isExposed = !(await isLoopback(host));
  if (isExposed && !tls && !options.allowPlaintext) {
    throw refuse(
      `On ${host}, tokens and Redis passwords would cross the network in clear text. ` +
        'Give --tls-cert and --tls-key, or --allow-plaintext if the network or a proxy protects them.',
    );
  }
  const { token: adminToken, source } = loadAdminToken(options.data);
  if (isExposed && adminToken.length < SHORTEST_EXPOSED_TOKEN) {
    throw refuse(`Beyond loopback, the admin token in ${source} needs at least ${SHORTEST_EXPOSED_TOKEN} characters.`);
  }

  const log = pino({ level: options.logLevel });
  const stopped = untilSignal();
  const coordinator = await openCoordinator({ dataDir: options.data, log, adminToken });
  let app: App | undefined;
  try {
    app = await createApp(coordinator, {
      consoleDir: fileURLToPath(new URL('../../admin-ui/dist/', import.meta.url)),
      hosts: [host, ...(options.allowHost ?? [])],
      tls,
      trustedProxies: options.trustProxy,
    });
    const url = await app.listen(host, options.port);
    // Whatever the log level, since scripts wait for this line.
    log.child({}, { level: 'info' }).info({ url }, `Slotwise is listening at ${url}. The admin token is in ${source}.`);
    log.info(`Shutting down on ${await stopped}`);
    await app.drain();
  } finally {
    // In this order, so that watchers still hear how a freeze under way ends.
    await coordinator.close();
    await app?.close();
  }
}

/** A second signal finds no listener and ends the process at once, which recovery makes safe. */
function untilSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals) => {
      process.off('SIGINT', stop).off('SIGTERM', stop);
      resolve(signal);
    };
    process.on('SIGINT', stop).on('SIGTERM', stop);
  });
}
