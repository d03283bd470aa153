import { Transform } from 'node:stream';
import { SlotwiseError } from '@slotwise/protocol';
import type { FastifyInstance, FastifyRequest } from 'fastify';

const MB = 2 ** 20;
/** Clients' reports and nearly all commands are smaller, and have room of their own beyond that of large bodies. */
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

  app.addHook('preParsing', async (request, reply, payload) => {
    if (!hasBody(request) || /^(GET|HEAD)$/.test(request.method) || reply.raw.destroyed) return payload;
    // Fastify refuses this one unread.
    if (Number(request.headers['content-length']) > request.routeOptions.bodyLimit) return payload;
    const body = { bytes: 0 };
    const counted = new Transform({
      transform(chunk: Buffer, _, done) {
        body.bytes += chunk.length;
        inFlight += chunk.length;
        if (body.bytes > SMALL_BODY) large.add(body);
        const [oldest] = large;
        const most = large.has(body) ? MOST_IN_FLIGHT.whileLarge : MOST_IN_FLIGHT.whileSmall;
        if (body === oldest || inFlight - (oldest?.bytes ?? 0) <= most) return done(null, chunk);
        done(new SlotwiseError('too-many-requests', 'Too many large requests are under way. Try again shortly.'));
      },
    });
    reply.raw.once('close', () => {
      counted.destroy();
      inFlight -= body.bytes;
      large.delete(body);
    });
    // The body's parser reports an error, unless it has given up on the body already.
    counted.on('error', () => {});
    payload.on('error', (error) => counted.destroy(error));
    return payload.pipe(counted);
  });
}
