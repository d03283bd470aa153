import type { Server, Socket } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import { encodeError } from '@slotwise/resp';
import {
  clock,
  CoordinatorClient,
  Engine,
  ignore,
  type MapAndCredentials,
  type ScanCursors,
  SessionHost,
  type Settings,
  waitAtMost,
} from '@slotwise/router';
import type { ProxyConfig } from './config.ts';
import { endSocket, serveSocket } from './serve-socket.ts';

const TLS_HANDSHAKE_MS = 10_000;
/** How many sockets over the connection limit may be open while they are sent the error. More are just closed. */
const REFUSED_SOCKETS = 1000;
/** Every command ends within its timeout. This is the time, after that, for the last replies to be read. */
const DRAIN_GRACE_MS = 5000;

/** The state that all workers must share. It lives in the primary process, and workers reach it by RPC. */
export interface SharedServices extends ScanCursors {
  authenticate(password: string): Promise<string | undefined>;
  /** Keeps a worker's map and password for one that starts later, when the coordinator may be down. */
  shareMap(current: MapAndCredentials): unknown;
}

export type WorkerMetrics = ReturnType<RespServer['metrics']>;

/** One process's connections, sessions and router. */
export class RespServer {
  readonly backlog = 0;
  readonly #engine: Engine;
  readonly #host: SessionHost;
  /** This server does not listen. It only runs the TLS handshake on the sockets that it is given. */
  readonly #tls: Server | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #signInTimer: NodeJS.Timeout;
  readonly #revoked = new Set<string>();
  #refused = 0;
  #isDraining = false;

  constructor(
    private readonly config: ProxyConfig,
    settings: Settings,
    current: MapAndCredentials,
    services: SharedServices,
  ) {
    this.#signInTimer = setInterval(() => this.#closeUnauthenticated(), config.passwordTimeoutMs / 10);
    const describe = () => ({
      sdkVersion: config.version,
      kind: 'proxy' as const,
      connections: this.#host.sessions.size,
    });
    this.#engine = new Engine(settings, new CoordinatorClient(settings), current, describe, { protocol: 2, db: 0 });
    this.#engine.feed.onNews = (news) => void services.shareMap(news);
    const authenticate = async (password: string) => {
      const credential = await services.authenticate(password);
      // The token may have been revoked while this answer was on its way.
      return credential !== undefined && this.#revoked.has(credential) ? undefined : credential;
    };
    this.#host = new SessionHost(this.#engine, {
      authenticate,
      cursors: services,
      maxBufferedBytes: config.maxBufferedBytes,
    });
    this.#tls =
      config.tls &&
      createTlsServer({ ...config.tls, handshakeTimeout: TLS_HANDSHAKE_MS })
        .on('secureConnection', (socket) => this.#serve(socket))
        .on('tlsClientError', (_, socket) => socket.destroy());
  }

  /** Takes a TCP connection from which nothing has been read. */
  accept(socket: Socket): void {
    if (this.#sockets.size >= this.config.maxConnections + REFUSED_SOCKETS) return void socket.destroy();
    this.#sockets.add(socket.once('close', () => this.#sockets.delete(socket)));
    socket.allowHalfOpen = true;
    if (this.#tls) this.#tls.emit('connection', socket);
    else this.#serve(socket.resume());
  }

  #serve(socket: Socket): void {
    const { maxConnections } = this.config;
    if (this.#isDraining) return void socket.destroy();
    if (this.#host.sessions.size < maxConnections) return serveSocket(this.#host, socket);
    this.#refused++;
    socket
      .on('error', ignore)
      .write(encodeError(`ERR max number of clients reached (--max-connections ${maxConnections})`));
    endSocket(socket);
  }

  #closeUnauthenticated(): void {
    const { passwordTimeoutMs } = this.config;
    for (const session of this.#host.sessions) {
      const { credential, signedOutAt } = session.client;
      if (credential === undefined && clock() - signedOutAt > passwordTimeoutMs)
        session.abort(`no password within ${passwordTimeoutMs} ms`);
    }
  }

  revoke(credential: string): void {
    this.#revoked.add(credential);
    for (const session of this.#host.sessions) if (session.client.credential === credential) session.finish();
  }

  metrics() {
    const { feed, down, totals } = this.#engine;
    const { sessions, bufferedBytes, evictions } = this.#host;
    return {
      ...totals,
      connections: sessions.size,
      refusedConnections: this.#refused,
      evictions,
      bufferedBytes,
      mapVersion: feed.topology.map.version,
      feedIsLive: Number(feed.isLive),
      nodesDown: down.size,
      residentBytes: process.memoryUsage.rss(),
    };
  }

  /** Answers the commands that have started, and closes. */
  async drain(): Promise<void> {
    this.#isDraining = true;
    const closed = Promise.all([...this.#sockets].map((socket) => new Promise((done) => socket.once('close', done))));
    for (const session of this.#host.sessions) session.drain();
    await waitAtMost(this.#engine.settings.commandTimeout + DRAIN_GRACE_MS, closed);
    for (const session of this.#host.sessions) session.abort('the proxy is shutting down');
    clearInterval(this.#signInTimer);
    await this.#engine.close();
  }
}
