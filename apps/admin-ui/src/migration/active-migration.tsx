import { hasEnded, type Migration } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { formatProgress } from '../ui/format.ts';
import { Notice } from '../ui/states.tsx';

/** Selects from the migration under way. A view that selects one field is not redrawn for each report of progress. */
export function useActiveMigration<T>(select: (migration: Migration) => T): T | undefined {
  const { name, cluster } = useCluster();
  const id = cluster.activeMigration;
  return useQuery({
    ...queries.migration(name, id ?? ''),
    enabled: id !== undefined,
    select: (migration) => (hasEnded(migration) ? undefined : select(migration)),
  }).data;
}

/** Points to the migration under way, if there is one. */
export function ActiveMigration() {
  const { name } = useCluster();
  const migration = useActiveMigration((whole) => whole);
  if (!migration) return null;
  const { id, state, summary, progress } = migration;
  const watch = (
    <Link to="/clusters/$name/migrations/$id" params={{ name, id }} className="button">
      Watch
    </Link>
  );
  return (
    <Notice tone="info" action={watch}>
      <strong>
        A migration is {state}, {formatProgress(progress)} done:
      </strong>{' '}
      {summary}
    </Notice>
  );
}
