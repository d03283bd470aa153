import { createApiClient, type Endpoint, type ErrorCode, SlotwiseError } from '@slotwise/protocol';

/** A read that takes longer counts as lost, so that a hung coordinator is noticed like a dead one. */
const READ_TIMEOUT_MS = 15_000;
const GATEWAY_FAILURES = [502, 503, 504];

let reachable = true;
const listeners = new Set<() => void>();

function setReachable(now: boolean): void {
  if (reachable === now) return;
  reachable = now;
  for (const listener of listeners) listener();
}

/** Whether the latest request got through to the coordinator. */
export const reachability = {
  get: () => reachable,
  subscribe: (listener: () => void) => {
    listeners.add(listener);
    return () => void listeners.delete(listener);
  },
};

/** Puts off loading a piece of the console during an outage, since a browser never retries a failed import. */
export const whenReachable =
  <T>(load: () => Promise<T>) =>
  async (): Promise<T> => {
    if (!reachable) {
      await new Promise<void>((resolve) => {
        const stop = reachability.subscribe(() => resolve(stop()));
      });
    }
    return load();
  };

const watchedFetch: typeof fetch = async (url, init) => {
  const deadline = init?.method === 'GET' ? AbortSignal.timeout(READ_TIMEOUT_MS) : undefined;
  try {
    const response = await fetch(url, { ...init, signal: init?.signal ?? deadline });
    setReachable(!GATEWAY_FAILURES.includes(response.status));
    return response;
  } catch (error) {
    if (!init?.signal?.aborted) setReachable(false);
    throw error;
  }
};

export const endpoint: Endpoint = { url: location.origin, fetch: watchedFetch };

export const api = createApiClient(endpoint);

/** Whether a request was refused for want of this field. */
export const needsField = (error: unknown, field: string): boolean =>
  error instanceof SlotwiseError && error.needs?.field === field;

export const hasCode = (error: unknown, code: ErrorCode): boolean =>
  error instanceof SlotwiseError && error.code === code;
