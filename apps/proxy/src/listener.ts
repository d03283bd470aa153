import { once } from 'node:events';
import { createServer, type Server } from 'node:net';
import { ignore, type Logger, reasonOf } from '@slotwise/router';
import type { ProxyConfig } from './config.ts';
import type { ServerControl } from './worker-process.ts';

const KEEP_ALIVE_MS = 60_000;
const ACCEPT_BACKLOG = 4096;

/** Accepts connections, and gives them unread to the servers in turn. A server that is behind misses its turn. */
export async function listen({ host, port }: ProxyConfig, servers: ServerControl[], logger: Logger): Promise<Server> {
  const turns = [...servers];
  const options = { pauseOnConnect: true, noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const listener = createServer(options, (socket) => {
    const server = turns.reduce((best, each) => (each.backlog < best.backlog ? each : best));
    turns.push(...turns.splice(turns.indexOf(server), 1));
    server.accept(socket.on('error', ignore));
  });
  await once(listener.listen({ host, port, backlog: ACCEPT_BACKLOG }), 'listening');
  return listener.on('error', (error) => logger.warn(reasonOf(error), 'cannot accept a connection'));
}
