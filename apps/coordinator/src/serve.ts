import { fileURLToPath } from 'node:url';
import { SlotwiseError } from '@slotwise/protocol';
import { pino } from 'pino';
import { loadAdminToken } from './services/access/admin-token.ts';
import { type ListenOptions, resolveListening, untilSignal } from './listening.ts';
import { openCoordinator } from './main.ts';
import { type App, createApp } from './http/app.ts';

export interface ServeOptions extends ListenOptions {
  port: number;
  data: string;
  logLevel: string;
  allowHost?: string[];
  trustProxy?: string[];
}

const SHORTEST_EXPOSED_TOKEN = 16;

/** Runs a coordinator until SIGINT or SIGTERM. */
export async function serve(options: ServeOptions): Promise<void> {
  const { host, tls, isExposed } = await resolveListening(options);
  const { token: adminToken, source } = loadAdminToken(options.data);
  if (isExposed && adminToken.length < SHORTEST_EXPOSED_TOKEN) {
    throw new SlotwiseError(
      'invalid-request',
      `Beyond loopback, the admin token in ${source} needs at least ${SHORTEST_EXPOSED_TOKEN} characters.`,
    );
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
