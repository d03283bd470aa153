// The coordinator and the proxy share this code for TLS, loopback checks and shutdown signals.
import { lookup } from 'node:dns/promises';
import { readFileSync } from 'node:fs';
import { createSecureContext } from 'node:tls';
import { messageOf, SlotwiseError } from '@slotwise/protocol';

export interface ListenOptions {
  host: string;
  tlsCert?: string;
  tlsKey?: string;
  allowPlaintext?: boolean;
}

const refuse = (message: string) => new SlotwiseError('invalid-request', message);

function readTls({ tlsCert, tlsKey }: ListenOptions) {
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

/** Reads the certificate, and refuses to listen beyond loopback without one unless told to. */
export async function resolveListening(options: ListenOptions) {
  const host = options.host.trim().replace(/^\[(.*)\]$/, '$1');
  const tls = readTls(options);
  const isExposed = !(await isLoopback(host));
  if (isExposed && !tls && !options.allowPlaintext) {
    throw refuse(
      `On ${host}, tokens and Redis passwords would cross the network in clear text. ` +
        'Give --tls-cert and --tls-key, or --allow-plaintext if the network or a proxy protects them.',
    );
  }
  return { host, tls, isExposed };
}

/** Waits for SIGINT or SIGTERM. A second signal ends the process at once, which is as safe as a crash. */
export function untilSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    const stop = (signal: NodeJS.Signals) => {
      process.off('SIGINT', stop).off('SIGTERM', stop);
      resolve(signal);
    };
    process.on('SIGINT', stop).on('SIGTERM', stop);
  });
}
