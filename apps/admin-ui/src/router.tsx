import { createRootRoute, createRoute, createRouter } from '@tanstack/react-router';
import { Access } from './access/access.tsx';
import { Clients } from './clients/clients.tsx';
import { Clusters } from './clusters/clusters.tsx';
import { NewCluster } from './clusters/new-cluster.tsx';
import { Groups } from './groups/groups.tsx';
import { Audit } from './history/audit.tsx';
import { History } from './history/history.tsx';
import { HotKeys } from './hot-keys/hot-keys.tsx';
import { LatestMigration } from './migration/latest-migration.tsx';
import { MigrationScreen } from './migration/migration.tsx';
import { Overview } from './overview/overview.tsx';
import { Preview } from './plan/preview.tsx';
import { PlanForm } from './plan/plan-form.tsx';
import { ClusterFrame } from './shell/cluster-frame.tsx';
import { Shell } from './shell/shell.tsx';
import { Crash, NotFound } from './shell/error-pages.tsx';
import { Slots } from './slots/slots.tsx';
import { Strategies } from './strategies/strategies.tsx';

/** Declares which search parameters a screen reads. Each is optional text. */
const searchOf =
  <Name extends string>() =>
  (search: Record<string, unknown>) =>
    search as Partial<Record<Name, string>>;

const root = createRootRoute({ component: Shell });
const top = { getParentRoute: () => root };
const cluster = createRoute({ ...top, path: 'clusters/$name', component: ClusterFrame });
const within = { getParentRoute: () => cluster };

// These are made apart from `addChildren`, within which the paths would lose their types.
const topScreens = [
  createRoute({ ...top, path: '/', component: Clusters }),
  createRoute({ ...top, path: 'new', validateSearch: searchOf<'from'>(), component: NewCluster }),
  createRoute({ ...top, path: 'access', component: Access }),
  createRoute({ ...top, path: 'audit', component: Audit }),
] as const;

const clusterScreens = [
  createRoute({ ...within, path: '/', component: Overview }),
  createRoute({ ...within, path: 'slots', validateSearch: searchOf<'view' | 'colour' | 'select'>(), component: Slots }),
  createRoute({ ...within, path: 'plans', validateSearch: searchOf<'change' | 'node'>(), component: PlanForm }),
  createRoute({ ...within, path: 'plans/$id', component: Preview }),
  createRoute({ ...within, path: 'migrations', component: LatestMigration }),
  createRoute({ ...within, path: 'migrations/$id', component: MigrationScreen }),
  createRoute({ ...within, path: 'strategies', validateSearch: searchOf<'add' | 'remove'>(), component: Strategies }),
  createRoute({ ...within, path: 'groups', component: Groups }),
  createRoute({ ...within, path: 'hot-keys', component: HotKeys }),
  createRoute({ ...within, path: 'clients', component: Clients }),
  createRoute({ ...within, path: 'history', validateSearch: searchOf<'view' | 'version'>(), component: History }),
] as const;

const routeTree = root.addChildren([...topScreens, cluster.addChildren(clusterScreens)]);

export const createConsoleRouter = () =>
  createRouter({
    routeTree,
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
