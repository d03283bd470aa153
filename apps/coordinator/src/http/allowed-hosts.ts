import { X509Certificate } from 'node:crypto';
import { isIP } from 'node:net';
import { hostname } from 'node:os';
import { SlotwiseError } from '@slotwise/protocol';
import type { FastifyInstance } from 'fastify';

const plain = (host: string) =>
  host
    .trim()
    .toLowerCase()
    .replace(/^https?:\/\//, '')
    .replace(/\.?(:\d+)?\/?$/, '')
    .replace(/^\[(.*)\]$/, '$1');

/**
 * Refuses a request whose Host header is an unknown name, which stops DNS rebinding from a web page. IP addresses
 * cannot be rebound, so they are all allowed.
 */
export function checkHosts(app: FastifyInstance, names: readonly string[], certificate?: Buffer): void {
  const known = new Set(['localhost', hostname(), ...names].map(plain));
  const ours = certificate && new X509Certificate(certificate);
  let lastAllowed: string | undefined;
  app.addHook('onRequest', (request, _, done) => {
    const given = request.headers.host ?? 'localhost';
    if (given === lastAllowed || request.url === '/healthz' || request.url === '/readyz') return done();
    const host = plain(given);
    if (isIP(host) || known.has(host) || ours?.checkHost(host)) {
      lastAllowed = given;
      return done();
    }
    done(
      new SlotwiseError(
        'forbidden',
        `This coordinator does not answer to the name ${host}. If it should, start it with --allow-host ${host}.`,
      ),
    );
  });
}
