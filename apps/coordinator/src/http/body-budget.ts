import { SlotwiseError } from '@slotwise/protocol';
import type { FastifyInstance, FastifyRequest } from 'fastify';

const MB = 2 ** 20;
/**
 * Clients' reports and nearly all other bodies are below this size. They get a budget that large bodies cannot use up.
 */
const SMALL_BODY = 64 * 1024;
const MOST_IN_FLIGHT = { whileLarge: 8 * MB, whileSmall: 24 * MB };

export const hasBody = ({ headers }: FastifyRequest): boolean =>
  Number(headers['content-length']) > 0 || 'transfer-encoding' in headers;

/**
 * Bounds the bytes of request bodies that are being read or answered. The oldest large body is let through regardless,
 * so that a restore can be larger than the bound, and so that a crowd of large bodies cannot all fail.
 */
export function boundBodiesInFlight(app: FastifyInstance): void {
  const large = new Set<{ bytes: number }>();
  let inFlight = 0;

  app.addHook('preParsing', (request, reply, payload, done) => {
    if (!hasBody(request) || /^(GET|HEAD)$/.test(request.method) || reply.raw.destroyed) return done();
    // Fastify refuses such a body without reading it.
    if (Number(request.headers['content-length']) > request.routeOptions.bodyLimit) return done();
    const body = { bytes: 0 };
    const count = (chunk: Buffer | string) => {
      const bytes = Buffer.byteLength(chunk);
      body.bytes += bytes;
      inFlight += bytes;
      if (body.bytes > SMALL_BODY) large.add(body);
      const [oldest] = large;
      const most = large.has(body) ? MOST_IN_FLIGHT.whileLarge : MOST_IN_FLIGHT.whileSmall;
      if (body === oldest || inFlight - (oldest?.bytes ?? 0) <= most) return;
      // Fastify's parser drops the body and answers with this error. Destroying the stream would close the socket first.
      payload.off('data', count);
      payload.emit(
        'error',
        new SlotwiseError('too-many-requests', 'Too many large requests are under way. Try again shortly.'),
      );
    };
    reply.raw.once('close', () => {
      payload.off('data', count);
      inFlight -= body.bytes;
      large.delete(body);
    });
    // The parser may have given up on the body already, and an error without a listener would end the process.
    payload.on('data', count).on('error', () => {});
    done();
  });
}
