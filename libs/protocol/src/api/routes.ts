import type { z } from 'zod';
import { accessRoutes } from './access.ts';
import { adoptionRoutes } from './adoption.ts';
import { clusterRoutes } from './clusters.ts';
import { compareRoutes } from './compare.ts';
import { databaseRoutes } from './databases.ts';
import { findingRoutes } from './findings.ts';
import { migrationRoutes } from './migrations.ts';
import { statisticsRoutes } from './statistics.ts';
import { operationRoutes } from './operations.ts';
import { planRoutes } from './plans.ts';
import { statusRoutes } from './status.ts';
import { trialRoutes } from './trial.ts';

export const routes = {
  ...clusterRoutes,
  ...databaseRoutes,
  ...adoptionRoutes,
  ...trialRoutes,
  ...planRoutes,
  ...compareRoutes,
  ...migrationRoutes,
  ...findingRoutes,
  ...statisticsRoutes,
  ...operationRoutes,
  ...accessRoutes,
  ...statusRoutes,
};

export type Routes = typeof routes;
export type RouteName = keyof Routes;

type ParamNames<Path> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamNames<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;

export type RouteParams<N extends RouteName> = Record<ParamNames<Routes[N]['path']>, string>;

export type RouteResponse<N extends RouteName> = Routes[N] extends { response: infer S } ? z.output<S> : void;
