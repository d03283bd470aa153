import { useInfiniteQuery } from '@tanstack/react-query';
import { Navigate } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { Page, PendingPage } from '../ui/page.tsx';
import { NoMigrations } from './no-migrations.tsx';

/** Leads to the migration under way, or else to the last one. */
export function LatestMigration() {
  const { name, cluster } = useCluster();
  const query = useInfiniteQuery(queries.migrations(name));
  // A list left from an earlier visit would lead to an older migration.
  const migrations = query.isFetchedAfterMount && !query.error ? query.data : undefined;
  const id = cluster.activeMigration ?? migrations?.[0]?.id;
  if (id) return <Navigate to="/clusters/$name/migrations/$id" params={{ name, id }} replace />;
  if (!migrations) return <PendingPage title="Migration" query={query} />;
  return (
    <Page title="Migration">
      <NoMigrations />
    </Page>
  );
}
