import { createRootRoute, createRoute, createRouter, lazyRouteComponent } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { whenReachable } from './api/client.ts';
import { ClusterFrame } from './shell/cluster-frame.tsx';
import { Crash, NotFound, Waiting } from './shell/stand-ins.tsx';
import { Shell } from './shell/shell.tsx';

/** Declares which search parameters a screen reads. Each is optional text. */
const searchOf =
  <Name extends string>() =>
  (search: Record<string, unknown>) =>
    search as Partial<Record<Name, string>>;

/** A screen in a chunk of its own. */
const lazy = <Name extends string>(load: () => Promise<Record<NoInfer<Name>, () => ReactNode>>, name: Name) =>
  lazyRouteComponent(whenReachable(async () => ({ default: (await load())[name] as () => ReactNode })));

const root = createRootRoute({ component: Shell });
const top = { getParentRoute: () => root };
const cluster = createRoute({ ...top, path: 'clusters/$name', component: ClusterFrame });
const within = { getParentRoute: () => cluster };

// Made apart from `addChildren`, within which the paths would lose their types.
const topScreens = [
  createRoute({ ...top, path: '/', component: lazy(() => import('./clusters/clusters.tsx'), 'Clusters') }),
  createRoute({
    ...top,
    path: 'new',
    validateSearch: searchOf<'from'>(),
    component: lazy(() => import('./clusters/new-cluster.tsx'), 'NewCluster'),
  }),
  createRoute({ ...top, path: 'access', component: lazy(() => import('./access/access.tsx'), 'Access') }),
  createRoute({ ...top, path: 'audit', component: lazy(() => import('./history/audit.tsx'), 'Audit') }),
] as const;

const clusterScreens = [
  createRoute({ ...within, path: '/', component: lazy(() => import('./overview/overview.tsx'), 'Overview') }),
  createRoute({
    ...within,
    path: 'slots',
    validateSearch: searchOf<'view' | 'colour' | 'select'>(),
    component: lazy(() => import('./slots/slots.tsx'), 'Slots'),
  }),
  createRoute({
    ...within,
    path: 'plans',
    validateSearch: searchOf<'change' | 'node'>(),
    component: lazy(() => import('./plan/propose.tsx'), 'Propose'),
  }),
  createRoute({ ...within, path: 'plans/$id', component: lazy(() => import('./plan/preview.tsx'), 'Preview') }),
  createRoute({
    ...within,
    path: 'migrations',
    component: lazy(() => import('./migration/latest.tsx'), 'LatestMigration'),
  }),
  createRoute({
    ...within,
    path: 'migrations/$id',
    component: lazy(() => import('./migration/migration.tsx'), 'MigrationScreen'),
  }),
  createRoute({
    ...within,
    path: 'strategies',
    validateSearch: searchOf<'add' | 'remove'>(),
    component: lazy(() => import('./strategies/strategies.tsx'), 'Strategies'),
  }),
  createRoute({ ...within, path: 'hot-keys', component: lazy(() => import('./hot-keys/hot-keys.tsx'), 'HotKeys') }),
  createRoute({ ...within, path: 'clients', component: lazy(() => import('./clients/clients.tsx'), 'Clients') }),
  createRoute({
    ...within,
    path: 'history',
    validateSearch: searchOf<'view' | 'version'>(),
    component: lazy(() => import('./history/history.tsx'), 'History'),
  }),
] as const;

const routeTree = root.addChildren([...topScreens, cluster.addChildren(clusterScreens)]);

export const createConsoleRouter = () =>
  createRouter({
    routeTree,
    defaultPreload: 'intent',
    defaultPendingComponent: Waiting,
    defaultPendingMs: 300,
    defaultPendingMinMs: 0,
    defaultNotFoundComponent: NotFound,
    defaultErrorComponent: Crash,
    // Forms and selections belong to one cluster, plan or migration.
    defaultRemountDeps: ({ params }: { params: unknown }): unknown => params,
    // The router's own format would read a slot such as 512, or a node named 1, as a number.
    parseSearch: (text) => Object.fromEntries(new URLSearchParams(text)),
    stringifySearch: (search: Record<string, string>) => {
      const text = new URLSearchParams(Object.entries(search).filter(([, value]) => value)).toString();
      return text && `?${text}`;
    },
  });

declare module '@tanstack/react-router' {
  interface Register {
    router: ReturnType<typeof createConsoleRouter>;
  }
}
