import { type AddressInfo, isIPv6 } from 'node:net';
import { CoordinatorClient, createScanCursors, findFirstMap, newestOf } from '@slotwise/router';
import { pino } from 'pino';
import { type ProxyConfig, routerSettings } from './config.ts';
import { listen } from './listener.ts';
import { serveMonitoring } from './monitoring.ts';
import { Passwords } from './passwords.ts';
import { RespServer, type SharedServices } from './resp-server.ts';
import { type ServerControl, WorkerProcess } from './worker-process.ts';

export type { ProxyConfig };

/** Serves Redis clients until `stopped` resolves, and then drains. */
export async function runProxy(config: ProxyConfig, stopped: Promise<string>): Promise<void> {
  const log = pino({ level: config.logLevel });
  const settings = routerSettings(config, log);
  const coordinator = new CoordinatorClient(settings);
  let current = await findFirstMap(settings, coordinator).finally(() => coordinator.close());

  let servers: ServerControl[] = [];
  const passwords = new Passwords(settings, config.password, (credential) => {
    for (const server of servers) server.revoke(credential);
  });
  const services: SharedServices = {
    ...createScanCursors(),
    authenticate: passwords.authenticate,
    shareMap: (news) => void (current = newestOf(current, news)),
  };
  const startWorker = () => new WorkerProcess(config, () => current, services, log).start();
  servers =
    config.workers === 1
      ? [new RespServer(config, settings, current, services)]
      : await Promise.all(Array.from({ length: config.workers }, startWorker));
  const listener = await listen(config, servers, log);
  const { port } = listener.address() as AddressInfo;

  let isDraining = false;
  const monitoring =
    config.metricsPort === undefined
      ? undefined
      : await serveMonitoring(config.host, config.metricsPort, {
          whyNotReady: () =>
            isDraining ? 'draining' : passwords.isOwnTokenRevoked ? 'its token is revoked' : undefined,
          metrics: () => Promise.all(servers.map((server) => Promise.resolve(server.metrics()))),
        });

  const url = `${config.tls ? 'rediss' : 'redis'}://${isIPv6(config.host) ? `[${config.host}]` : config.host}:${port}`;
  const metricsPort = (monitoring?.address() as AddressInfo | undefined)?.port;
  // This is logged at any log level, since scripts wait for this line.
  log
    .child({}, { level: 'info' })
    .info({ url, metricsPort }, `The proxy for ${settings.cluster} is listening at ${url}.`);

  log.info(`Draining on ${await stopped}`);
  isDraining = true;
  listener.close();
  await Promise.all(servers.map((server) => server.drain()));
  passwords.close();
  monitoring?.close().closeAllConnections();
}
