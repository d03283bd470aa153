import { type Agent, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { Readable } from 'node:stream';

/** As much of `fetch` as the transport uses, over an agent: Node's own takes no private CA and closes no sockets. */
export function fetchThrough(agent: Agent): typeof fetch {
  const send = (url: string, { method, headers, body, signal }: RequestInit) =>
    new Promise<Response>((resolve, reject) => {
      const options = { method, headers: headers as Record<string, string>, signal: signal!, agent };
      (url.startsWith('https:') ? httpsRequest : httpRequest)(url, options, (reply) => {
        const status = Math.min(reply.statusCode!, 599);
        const isEmpty = [204, 205, 304].includes(status);
        if (isEmpty) reply.resume();
        resolve(new Response(isEmpty ? null : (Readable.toWeb(reply) as ReadableStream), { status }));
      })
        .on('error', reject)
        .end(body);
    });
  return send as typeof fetch;
}
