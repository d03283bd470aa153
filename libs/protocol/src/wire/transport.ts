import { createParser, type EventSourceMessage } from 'eventsource-parser';
import { Addresses } from './addresses.ts';
import { type ErrorCode, messageOf, problemSchema, SlotwiseError } from './errors.ts';

/** The coordinator writes a line to each event stream this often, so a longer silence means a dead connection. */
export const HEARTBEAT_MS = 10_000;

/** A change that is sent again with the same value in this header is made once, and gets its first answer again. */
export const IDEMPOTENCY_HEADER = 'idempotency-key';

/** While a request waits, its coordinator gets a health check this often, and has this long to answer it. */
const HEALTH_CHECK_MS = 1000;

export type Answer = Pick<Response, 'ok' | 'status' | 'json' | 'text' | 'body'>;
export type Fetch = (url: string, request: RequestOptions & { body?: string }) => Promise<Answer>;

export interface Endpoint {
  /** One coordinator's address, or several with commas between them. */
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

const addressLists = new WeakMap<Endpoint, Addresses>();

function addressesOf(endpoint: Endpoint): Addresses {
  if (!addressLists.has(endpoint)) addressLists.set(endpoint, new Addresses(endpoint.url));
  return addressLists.get(endpoint)!;
}

/** Whether a coordinator could not answer, where another one might. */
export const isOutage = (error: unknown): error is SlotwiseError =>
  error instanceof SlotwiseError && ['coordinator-unreachable', 'database-unavailable'].includes(error.code);

/**
 * Sends one request to the first coordinator that can answer. A failure becomes a SlotwiseError with the problem's
 * code.
 */
export async function request(endpoint: Endpoint, path: string, options: RequestOptions = {}): Promise<Answer> {
  const addresses = addressesOf(endpoint);
  const bases = addresses.inOrder;
  if (bases.length === 1) return requestAt(bases[0]!, endpoint, path, options);
  // A coordinator may have made the change before it fell silent, and then the next one must not make it again.
  const isRead = (options.method ?? 'GET') === 'GET';
  const headers = { ...(!isRead && { [IDEMPOTENCY_HEADER]: crypto.randomUUID() }), ...options.headers };
  const failures: SlotwiseError[] = [];
  for (const base of bases) {
    const send = base === bases.at(-1) ? requestAt : requestWhileAlive;
    try {
      const answer = await send(base, endpoint, path, { ...options, headers });
      addresses.use(base);
      return answer;
    } catch (error) {
      if (!isOutage(error)) throw error;
      failures.push(error);
      if (options.signal?.aborted) break;
    }
  }
  // The caller's time may have run out before every address had its turn.
  if (failures.length < bases.length) addresses.use(bases[failures.length]!);
  const { code } = failures.find(({ code }) => code === 'database-unavailable') ?? failures[0]!;
  const message = [...new Set(failures.map(({ message }) => message.replace(/\.?$/, '.')))].join(' ');
  throw new SlotwiseError(code, message, { cause: failures[0]!.cause });
}

/**
 * Some requests take minutes, so a slow one is given up only if its coordinator does not answer a health check either.
 */
async function requestWhileAlive(base: string, endpoint: Endpoint, path: string, options: RequestOptions) {
  options.signal?.throwIfAborted();
  const silent = new AbortController();
  let isWaiting = true;
  const checks = setInterval(() => {
    requestAt(base, endpoint, '/healthz', { signal: AbortSignal.timeout(HEALTH_CHECK_MS) })
      .then((answer) => answer.text())
      .catch(() => isWaiting && silent.abort(new Error('it does not answer')));
  }, HEALTH_CHECK_MS);
  options.signal?.addEventListener('abort', () => silent.abort(options.signal!.reason), { once: true });
  return requestAt(base, endpoint, path, { ...options, signal: silent.signal }).finally(() => {
    isWaiting = false;
    clearInterval(checks);
  });
}

async function requestAt(base: string, endpoint: Endpoint, path: string, options: RequestOptions): Promise<Answer> {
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
    const { type, title, status, code, detail, ...details } = problem.data;
    // A token is most often refused because it was sent to another coordinator than the one that issued it.
    const namesCoordinator = token && (code === 'unauthorized' || code === 'forbidden');
    throw new SlotwiseError(
      code as ErrorCode,
      namesCoordinator ? `The coordinator at ${base} refused the token. ${detail}` : detail,
      details,
    );
  }
  throw new SlotwiseError('coordinator-unreachable', `${base} answered ${response.status}, and not as a coordinator.`);
}

/**
 * Hands each server-sent event to `onEvent` until the stream ends. Rejects if it breaks, falls silent or is aborted.
 */
export async function readEvents(
  endpoint: Endpoint,
  path: string,
  onEvent: (event: EventSourceMessage) => void,
  signal?: AbortSignal,
  /** It is called with the milliseconds over which watchers should spread their reconnections. */
  onRetry?: (spreadMs: number) => void,
): Promise<void> {
  signal?.throwIfAborted();
  const stream = new AbortController();
  const stop = () => stream.abort();
  signal?.addEventListener('abort', stop);
  let silence = setTimeout(stop, 3 * HEARTBEAT_MS);
  let stopFollowing = () => {};
  try {
    const response = await request(endpoint, path, { signal: stream.signal });
    // Another request may notice first that this coordinator has failed.
    stopFollowing = addressesOf(endpoint).onChange(stop);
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
    stopFollowing();
    stop();
  }
}
