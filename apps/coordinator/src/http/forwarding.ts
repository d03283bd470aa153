// A standby forwards requests to the leader with this code. The leader checks the caller's token or session itself.
import { Agent as HttpAgent, type IncomingMessage, request as httpRequest } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { CSRF_HEADER, IDEMPOTENCY_HEADER, SlotwiseError } from '@slotwise/protocol';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { hashOf } from '../services/access/secrets.ts';

/** This header holds the coordinators' shared secret, then the caller's protocol and address. */
const FORWARDED_HEADER = 'x-slotwise-forwarded';
const REQUEST_HEADERS = ['authorization', 'cookie', CSRF_HEADER, IDEMPOTENCY_HEADER];
const ANSWER_HEADERS = ['content-type', 'set-cookie', 'idempotency-replayed', 'retry-after', 'www-authenticate'];
/** This allows many slow requests at once, without a connection for each client that reports at the same moment. */
const MOST_CONNECTIONS = 256;

export interface ForwardedAnswer {
  head: IncomingMessage;
  body: Buffer;
}

const only = (names: string[], headers: FastifyRequest['headers']) =>
  Object.fromEntries(names.flatMap((name) => (headers[name] === undefined ? [] : [[name, headers[name]]])));

export const isForwarded = (request: FastifyRequest): boolean => FORWARDED_HEADER in request.headers;

export function passOn({ head, body }: ForwardedAnswer, reply: FastifyReply): Buffer | undefined {
  reply.code(head.statusCode!).headers(only(ANSWER_HEADERS, head.headers));
  return body.length > 0 ? body : undefined;
}

export class Forwarding {
  readonly #http = new HttpAgent({ keepAlive: true, maxSockets: MOST_CONNECTIONS });
  readonly #https: HttpsAgent;

  constructor(
    private readonly secret: string,
    ca: Buffer | undefined,
  ) {
    this.#https = new HttpsAgent({ keepAlive: true, maxSockets: MOST_CONNECTIONS, ca });
  }

  /** Makes a forwarded request look as it did when it first came in, for the audit log, the clients and the cookie. */
  restoreOrigin(request: FastifyRequest): void {
    if (!isForwarded(request)) return;
    const [secret = '', protocol, ip] = String(request.headers[FORWARDED_HEADER]).split(' ');
    if (hashOf(secret) !== hashOf(this.secret)) {
      throw new SlotwiseError(
        'forbidden',
        'The request came by way of a coordinator of another database. Check --advertise.',
      );
    }
    Object.defineProperties(request, { ip: { value: ip }, protocol: { value: protocol } });
  }

  async send(base: string, request: FastifyRequest, signal: AbortSignal): Promise<ForwardedAnswer> {
    const [send, agent] = base.startsWith('https:') ? [httpsRequest, this.#https] : [httpRequest, this.#http];
    const body = JSON.stringify(request.body) as string | undefined;
    const headers = {
      ...only(REQUEST_HEADERS, request.headers),
      ...(body && { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) }),
      [FORWARDED_HEADER]: `${this.secret} ${request.protocol} ${request.ip}`,
    };
    const method = request.method === 'HEAD' ? 'GET' : request.method;
    // The path is given apart from the address, so that no path can change where the request goes.
    const path = new URL(base).pathname.replace(/\/$/, '') + request.url;
    const head = await new Promise<IncomingMessage>((resolve, reject) => {
      send(base, { method, path, headers, agent, signal }, resolve).on('error', reject).end(body);
    });
    return { head, body: await buffer(head) };
  }

  close(): void {
    this.#http.destroy();
    this.#https.destroy();
  }
}
