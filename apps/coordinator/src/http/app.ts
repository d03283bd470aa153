import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import cookie from '@fastify/cookie';
import { SlotwiseError } from '@slotwise/protocol';
import Fastify, { type FastifyInstance, LogController } from 'fastify';
import type { Coordinator } from '../coordinator.ts';
import { serveApi } from './api.ts';
import { boundBodiesInFlight } from './body-budget.ts';
import { serveConsole } from './console.ts';
import { EventStreams } from './event-streams.ts';
import { Forwarding } from './forwarding.ts';
import { checkHosts } from './allowed-hosts.ts';
import { LeaderDispatcher } from './leader-dispatcher.ts';
import { Metrics } from './metrics.ts';
import { serveOpenApi } from './openapi.ts';
import { refuseUnreadable, sendProblem } from './problems.ts';
import { addSecurityHeaders } from './security-headers.ts';
import { Shutdown } from './shutdown.ts';
import { refuseUnknownRoutes } from './unknown-route.ts';

export interface AppOptions {
  /** The folder of the built console. */
  consoleDir: string;
  /** The host names that it answers to, beside localhost, the machine's own and those in its certificate. */
  hosts: readonly string[];
  tls?: { cert: Buffer; key: Buffer };
  /** The private authority that signs the other coordinators' certificates. */
  ca?: Buffer;
  /** Addresses or CIDR ranges whose X-Forwarded headers are believed. */
  trustedProxies?: string[];
}

const BODY_LIMIT = 4 * 1024 * 1024;
/** The listen backlog lets every client reconnect at once after a restart. The system may allow less. */
const BACKLOG = 16_384;
/** How long a shutdown waits for the requests under way. A leader with a successor at hand waits less. */
const GRACE_MS = 10_000;
const HAND_OVER_GRACE_MS = 400;

/** The routes check their input with zod, so Fastify need not load its own schema compilers, which slow the start. */
const noCompiler = () => () => {
  throw new Error('A route has a JSON schema, and nothing compiles those.');
};

export interface App {
  /** Listens, and gives its URL. Requests wait until `prepare`, which is told the port, has resolved. */
  listen(host: string, port: number, prepare?: (port: number) => Promise<void>): Promise<string>;
  /** Takes no more requests, and waits a while for those under way. Event streams go on. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

/** Builds the coordinator's HTTP server, without listening yet. */
export async function createApp(coordinator: Coordinator, options: AppOptions): Promise<App> {
  const app = Fastify<Server>({
    ...({ https: options.tls } as object),
    loggerInstance: coordinator.log,
    logController: new LogController({ disableRequestLogging: true }),
    bodyLimit: BODY_LIMIT,
    requestTimeout: 120_000,
    trustProxy: options.trustedProxies,
    routerOptions: { ignoreTrailingSlash: true, maxParamLength: 1000 },
    frameworkErrors: sendProblem,
    clientErrorHandler: refuseUnreadable,
    forceCloseConnections: true,
    schemaController: { compilersFactory: { buildValidator: noCompiler, buildSerializer: noCompiler } },
  });
  app.setErrorHandler(sendProblem);
  acceptOnlyJson(app);
  addSecurityHeaders(app);
  checkHosts(app, options.hosts, options.tls?.cert);
  boundBodiesInFlight(app);
  await app.register(cookie);
  await serveOpenApi(app);

  const forwarding = new Forwarding(coordinator.store.secret, options.ca);
  let prepared: Promise<void> | undefined;
  app.addHook('onRequest', async (request) => {
    await prepared;
    forwarding.restoreOrigin(request);
  });
  const streams = new EventStreams(coordinator);
  const shutdown = new Shutdown();
  const toLeader = new LeaderDispatcher(coordinator, forwarding);
  serveApi(app, coordinator, { streams, shutdown, toLeader, metrics: new Metrics(app, coordinator, streams) });
  refuseUnknownRoutes(app, await serveConsole(app, options.consoleDir));
  return {
    async listen(host, port, prepare) {
      const url = await app.listen({ host, port, backlog: BACKLOG, listenTextResolver: (at) => `Bound to ${at}` });
      await (prepared = prepare?.((app.server.address() as AddressInfo).port));
      return url;
    },
    drain() {
      const { term, roster } = coordinator.election;
      return shutdown.begin(term && roster!.members.length > 1 ? HAND_OVER_GRACE_MS : GRACE_MS);
    },
    async close() {
      streams.close();
      // Wait a turn, so that the end of each event stream is written before its socket closes.
      await setImmediate();
      await app.close();
      forwarding.close();
    },
  };
}

/**
 * Accepts only JSON bodies, which a page on another site cannot send without a preflight. An empty body may have any
 * type.
 */
function acceptOnlyJson(app: FastifyInstance): void {
  const parseJson = app.getDefaultJsonParser('error', 'error');
  app.removeAllContentTypeParsers();
  app.addContentTypeParser<string>('*', { parseAs: 'string' }, (request, text, done) => {
    if (text.trim() === '') return done(null, undefined);
    if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
      return done(Object.assign(new Error('Not JSON'), { statusCode: 415 }));
    }
    // JSON.parse's own message quotes the text, which may hold a password.
    const complaint = () =>
      text.includes('"__proto__"') ? 'Nothing may be named __proto__.' : 'The body is not valid JSON.';
    void parseJson(request, text, (error, body) =>
      done(error && new SlotwiseError('invalid-request', complaint()), body),
    );
  });
}
