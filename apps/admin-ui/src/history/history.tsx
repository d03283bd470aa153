import type { Migration } from '@slotwise/protocol';
import { useInfiniteQuery } from '@tanstack/react-query';
import { Link, useNavigate, useSearch } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { NoMigrations } from '../migration/no-migrations.tsx';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { optionOrFirst, Segments } from '../ui/form.tsx';
import { formatBytes, formatDuration, formatTime } from '../ui/format.ts';
import { Card, Page } from '../ui/page.tsx';
import { Badge, Loaded } from '../ui/states.tsx';
import { AuditEntries } from './audit.tsx';
import { Versions } from './versions.tsx';

const VIEWS = { versions: 'Map versions', migrations: 'Migrations', audit: 'Audit log' };

export function History() {
  const { name } = useCluster();
  const search = useSearch({ from: '/clusters/$name/history' });
  const navigate = useNavigate({ from: '/clusters/$name/history' });
  const view = optionOrFirst<keyof typeof VIEWS>(VIEWS, search.view);
  return (
    <Page
      title="History"
      about="What has changed in this cluster, and who changed it."
      actions={
        <Segments label="View" options={VIEWS} value={view} onChange={(view) => void navigate({ search: { view } })} />
      }
    >
      {view === 'versions' && <Versions wanted={Number(search.version) || undefined} />}
      {view === 'migrations' && <Migrations name={name} />}
      {view === 'audit' && <AuditEntries cluster={name} />}
    </Page>
  );
}

function Migrations({ name }: { name: string }) {
  const query = useInfiniteQuery(queries.migrations(name));
  return (
    <Loaded query={query}>
      {(migrations) =>
        migrations.length === 0 ? (
          <NoMigrations />
        ) : (
          <Card title="Migrations" about="Newest first.">
            <DataTable<Migration>
              label="Migrations"
              rows={migrations}
              rowKey={(migration) => migration.id}
              filterBy={({ summary, state, startedBy }) => `${summary} ${state} ${startedBy}`}
              more={query}
              columns={[
                {
                  title: 'Change',
                  kind: 'prose',
                  cell: ({ id, summary }) => (
                    <Link to="/clusters/$name/migrations/$id" params={{ name, id }}>
                      {summary}
                    </Link>
                  ),
                },
                { title: 'State', cell: (migration) => <Badge word={migration.state} /> },
                { title: 'When', cell: (migration) => formatTime(migration.createdAt) },
                { title: 'Who', cell: (migration) => migration.startedBy },
                numberColumn('Slots', (migration) => migration.slotsMoved),
                numberColumn('Data', (migration) => migration.bytesCopied, formatBytes),
                numberColumn('Time', (migration) => migration.report?.actual.seconds, formatDuration),
              ]}
            />
          </Card>
        )
      }
    </Loaded>
  );
}
