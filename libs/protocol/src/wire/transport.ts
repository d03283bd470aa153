import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { type ErrorCode, messageOf, problemSchema, SlotwiseError } from './errors.ts';

/** The coordinator writes a line to each event stream this often, so a longer silence means a dead connection. */
export const HEARTBEAT_MS = 10_000;

export type Answer = Pick<Response, 'ok' | 'status' | 'json' | 'text' | 'body'>;
export type Fetch = (url: string, request: RequestOptions & { body?: string }) => Promise<Answer>;

export interface Endpoint {
  url: string;
  /** Absent in the console, whose session travels in a cookie. */
  token?: string;
  headers?: Record<string, string>;
  fetch?: Fetch;
}

export interface RequestOptions {
  method?: string;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** Sends one request to the coordinator. Anything but a success becomes a SlotwiseError with the problem's code. */
export async function request(endpoint: Endpoint, path: string, options: RequestOptions = {}): Promise<Answer> {
  const { method, body, signal } = options;
  const token = endpoint.token?.trim();
  // fetch would quote a malformed header, and so the token, in its error.
  if (token && !/^[\x21-\x7e]+$/.test(token)) {
    throw new SlotwiseError('unauthorized', 'The token holds spaces or other characters that no token has.');
  }
  const headers = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body !== undefined && { 'content-type': 'application/json' }),
    ...endpoint.headers,
    ...options.headers,
  };
  const base = baseOf(endpoint.url);
  const send: Fetch = endpoint.fetch ?? fetch;
  const response = await send(base + path, { method, headers, body: JSON.stringify(body), signal }).catch(
    (cause: Error) => {
      const reason = messageOf(cause.cause ?? cause) || messageOf(cause);
      throw new SlotwiseError('coordinator-unreachable', `Cannot reach the coordinator at ${base}: ${reason}`, {
        cause,
      });
    },
  );
  if (response.ok) return response;
  const problem = problemSchema.safeParse(await response.json().catch(() => undefined));
  if (problem.success) {
    const { code, detail } = problem.data;
    // A token is most often refused because it was sent to another coordinator than the one that issued it.
    const namesCoordinator = token && (code === 'unauthorized' || code === 'forbidden');
    throw new SlotwiseError(
      code as ErrorCode,
      namesCoordinator ? `The coordinator at ${base} refused the token. ${detail}` : detail,
    );
  }
  throw new SlotwiseError('coordinator-unreachable', `${base} answered ${response.status}, and not as a coordinator.`);
}

function baseOf(address: string): string {
  const text = /^\s*https?:\/\//i.test(address) ? address : `http://${address.trim()}`;
  if (!URL.canParse(text)) {
    throw new SlotwiseError('invalid-request', 'The coordinator address must look like http://127.0.0.1:7070.');
  }
  const url = new URL(text);
  return url.origin + url.pathname.replace(/\/+$/, '');
}

/** Hands each server-sent event to `onEvent` until the stream ends. Rejects if it breaks, falls silent or is aborted. */
export async function readEvents(
  endpoint: Endpoint,
  path: string,
  onEvent: (event: EventSourceMessage) => void,
  signal?: AbortSignal,
  /** Hears over how many milliseconds the coordinator wants its watchers to come back if the stream breaks. */
  onRetry?: (spreadMs: number) => void,
): Promise<void> {
  signal?.throwIfAborted();
  const stream = new AbortController();
  const stop = () => stream.abort();
  signal?.addEventListener('abort', stop);
  let silence = setTimeout(stop, 3 * HEARTBEAT_MS);
  try {
    const response = await request(endpoint, path, { signal: stream.signal });
    const reader = (response.body as ReadableStream<Uint8Array>).getReader();
    const parser = createParser({ onEvent, onRetry });
    const decoder = new TextDecoder();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(silence);
      silence = setTimeout(stop, 3 * HEARTBEAT_MS);
      parser.feed(decoder.decode(chunk.value, { stream: true }));
    }
  } finally {
    clearTimeout(silence);
    signal?.removeEventListener('abort', stop);
    stop();
  }
}
