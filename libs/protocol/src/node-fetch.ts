import { type Agent, type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { Readable } from 'node:stream';
import type { Answer, Fetch } from './wire/transport.ts';

/** A stand-in for `Response`, whose first use takes Node some 25 ms to load. */
function answerOf(reply: IncomingMessage): Answer {
  const status = reply.statusCode!;
  const text = async () => (await reply.setEncoding('utf8').toArray()).join('');
  // Nobody reads an empty body, and the socket is free again only once it has ended.
  if (status === 204) reply.resume();
  return {
    status,
    ok: status >= 200 && status < 300,
    text,
    json: async () => JSON.parse(await text()) as unknown,
    get body() {
      return status === 204 ? null : (Readable.toWeb(reply) as Answer['body']);
    },
  };
}

/**
 * Implements the part of `fetch` that the transport uses, over an agent. Node's own takes no private CA and cannot
 * close its sockets.
 */
export const fetchThrough =
  (agent: Agent): Fetch =>
  (url, { method, headers, body, signal }) =>
    new Promise((resolve, reject) => {
      const send = url.startsWith('https:') ? httpsRequest : httpRequest;
      send(url, { method, headers, signal, agent }, (reply) => resolve(answerOf(reply)))
        .on('error', reject)
        .end(body);
    });
