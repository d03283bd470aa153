import { connect } from 'node:net';
import type { Address } from '../model/address.ts';
import type { PortState } from '../model/servers.ts';

const CONNECT_TIMEOUT_MS = 1500;
/** A forwarder in front of a dead server, such as a container's, accepts a connection and ends it within this time. */
const HANG_UP_MS = 50;

/** Opens a connection and sends nothing. The system accepts it even while the server is too busy to answer. */
export function probePort({ host, port }: Address): Promise<PortState> {
  const socket = connect({ host, port, timeout: CONNECT_TIMEOUT_MS });
  return new Promise<PortState>((resolve) => {
    socket
      .on('connect', () => socket.setTimeout(HANG_UP_MS))
      .on('timeout', () => resolve(socket.connecting ? 'unanswered' : 'accepts'))
      .on('data', () => resolve('accepts'))
      .on('end', () => resolve('refuses'))
      .on('error', ({ code }: NodeJS.ErrnoException) =>
        resolve(code === 'ECONNREFUSED' || code === 'ECONNRESET' ? 'refuses' : 'unanswered'),
      );
  }).finally(() => socket.destroy());
}
