import type { z } from 'zod';
import { mapEvents } from '../wire/map-events.ts';
import { type ClusterMap, mapSchema } from '../wire/map.ts';
import { type Endpoint, readEvents, request, type RequestOptions } from '../wire/transport.ts';
import type { Migration } from './migrations.ts';
import type { Route } from './route.ts';
import { type RouteName, type RouteParams, type RouteResponse, routes, type Routes } from './routes.ts';

/** A body whose fields are all optional may be left out. */
type BodyInput<Body> = object extends Body ? { body?: Body } : { body: Body };

/** A call's path parameters by name, beside its `query` and `body`. */
export type CallInput<N extends RouteName> = RouteParams<N> &
  (Routes[N] extends { query: infer S } ? { query?: z.input<S> } : unknown) &
  (Routes[N] extends { body: infer S } ? BodyInput<z.input<S>> : unknown);

type CallOptions = Pick<RequestOptions, 'headers' | 'signal'>;

export type ApiClient = {
  [N in RouteName]: (input: CallInput<N>, options?: CallOptions) => Promise<RouteResponse<N>>;
};

export function pathOf(route: Route, input: { query?: object } & Record<string, unknown>): string {
  const path = route.path.replace(/:(\w+)/g, (_, name: string) => encodeURIComponent(String(input[name])));
  const given = Object.entries(input.query ?? {}).filter(([, value]) => value !== undefined);
  return given.length === 0 ? path : `${path}?${new URLSearchParams(given as [string, string][]).toString()}`;
}

/** Makes a client with a method for each route: `api.getMigration({ name, id })`, `api.createPlan({ name, body })`. */
export function createApiClient(endpoint: Endpoint): ApiClient {
  const methods = Object.entries<Route>(routes).map(([name, route]) => [
    name,
    async (input: Record<string, unknown> = {}, options?: CallOptions) => {
      const response = await request(endpoint, pathOf(route, input), {
        ...options,
        method: route.method,
        body: input.body,
      });
      return route.response ? response.json() : response.body?.cancel();
    },
  ]);
  return Object.fromEntries(methods) as ApiClient;
}

export interface ClusterListeners {
  map?: (map: ClusterMap) => void;
  migration?: (migration: Migration) => void;
}

/** Follows a cluster's event stream until it ends; rejects if it breaks or is aborted. */
export function followCluster(
  endpoint: Endpoint,
  name: string,
  listeners: ClusterListeners,
  signal?: AbortSignal,
): Promise<void> {
  const readMap = mapEvents((map) => listeners.map?.(mapSchema.parse(map)));
  return readEvents(
    endpoint,
    pathOf(routes.watchCluster, { name, query: { maps: 'changes' } }),
    (message) => {
      if (message.event === 'migration') listeners.migration?.(JSON.parse(message.data) as Migration);
      else readMap(message);
    },
    signal,
  );
}
