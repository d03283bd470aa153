import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { hostname } from 'node:os';
import { fileURLToPath } from 'node:url';
import { parseAddresses, SlotwiseError } from '@slotwise/protocol';
import { pino } from 'pino';
import { loadAdminToken } from './services/access/admin-token.ts';
import { type ListenOptions, resolveListening, untilSignal } from './listening.ts';
import { openCoordinator } from './coordinator.ts';
import { type App, createApp } from './http/app.ts';

export interface ServeOptions extends ListenOptions {
  port: number;
  data: string;
  database?: string;
  advertise?: string;
  ca?: string;
  logLevel: string;
  allowHost?: string[];
  trustProxy?: string[];
}

const SHORTEST_EXPOSED_TOKEN = 16;

/** Gives a function from the port to the address at which other coordinators reach this one. */
function advertisedAt({ advertise }: ServeOptions, host: string, isTls: boolean): (port: number) => string {
  const scheme = isTls ? 'https' : 'http';
  if (advertise === undefined) {
    const name = ['', '0.0.0.0', '::'].includes(host) ? hostname() : isIPv6(host) ? `[${host}]` : host;
    return (port) => `${scheme}://${name}:${port}`;
  }
  const [url, ...more] = parseAddresses(advertise.includes('://') ? advertise : `${scheme}://${advertise.trim()}`);
  if (more.length > 0)
    throw new SlotwiseError('invalid-request', "--advertise takes this coordinator's own address alone.");
  return () => url!;
}

/** Any user of the machine can read a command line. Setting the title writes over it. */
function hideFromProcessList(database: string | undefined): void {
  if (database && process.argv.some((argument) => argument.includes(database))) process.title = 'slotwise serve';
}

/** Runs a coordinator until SIGINT or SIGTERM. */
export async function serve(options: ServeOptions): Promise<void> {
  const database = options.database?.trim();
  hideFromProcessList(database);
  const { host, tls, isExposed } = await resolveListening(options);
  const advertised = advertisedAt(options, host, tls !== undefined);
  const { token: adminToken, source } = loadAdminToken(options.data);
  if (isExposed && adminToken.length < SHORTEST_EXPOSED_TOKEN) {
    throw new SlotwiseError(
      'invalid-request',
      `Beyond loopback, the admin token in ${source} needs at least ${SHORTEST_EXPOSED_TOKEN} characters.`,
    );
  }

  const log = pino({ level: options.logLevel });
  const stopped = untilSignal();
  const coordinator = await openCoordinator({ dataDir: options.data, database, log, adminToken });
  let app: App | undefined;
  try {
    app = await createApp(coordinator, {
      consoleDir: fileURLToPath(new URL('../../admin-ui/dist/', import.meta.url)),
      hosts: [host, new URL(advertised(options.port)).hostname, ...(options.allowHost ?? [])],
      tls,
      ca: options.ca ? readFileSync(options.ca) : undefined,
      trustedProxies: options.trustProxy,
    });
    const join = (port: number) => coordinator.join(advertised(port));
    // A lone coordinator recovers before it binds, or returning clients would pile up and be answered late. One that
    // shares a database binds first, so that it never leads from an address that it cannot have.
    const joinsFirst = !database && options.port !== 0;
    if (joinsFirst) await join(options.port);
    const url = await app.listen(host, options.port, joinsFirst ? undefined : join);
    // Scripts wait for this line, so it is logged at any log level.
    log.child({}, { level: 'info' }).info({ url }, `Slotwise is listening at ${url}. The admin token is in ${source}.`);
    log.info(`Shutting down on ${await stopped}`);
    await app.drain();
  } finally {
    // The event streams close last, so that watchers still hear how a freeze under way ends.
    await coordinator.close();
    await app?.close();
  }
}
