import { useInfiniteQuery } from '@tanstack/react-query';
import { ScrollText } from 'lucide-react';
import { queries } from '../api/queries.ts';
import { DataTable } from '../ui/data-table.tsx';
import { formatTime } from '../ui/format.ts';
import { Card, Page } from '../ui/page.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

export function Audit() {
  return (
    <Page title="Audit log" about="Who changed what, in every cluster and among the tokens.">
      <AuditEntries />
    </Page>
  );
}

export function AuditEntries({ cluster }: { cluster?: string }) {
  const query = useInfiniteQuery(queries.audit(cluster));
  return (
    <Loaded query={query}>
      {(entries) =>
        entries.length === 0 ? (
          <Empty icon={ScrollText} title="Nothing has been changed yet" />
        ) : (
          <Card title="Changes" about="Newest first.">
            <DataTable
              label="Audit log"
              rows={entries}
              rowKey={(entry) => entry.id}
              filterBy={({ actor, action, cluster = '', detail }) => `${actor} ${action} ${cluster} ${detail}`}
              more={query}
              columns={[
                { title: 'When', cell: (entry) => formatTime(entry.at) },
                { title: 'Who', cell: (entry) => entry.actor },
                { title: 'Action', cell: (entry) => <code>{entry.action}</code> },
                cluster === undefined && { title: 'Cluster', cell: (entry) => entry.cluster ?? '–' },
                { title: 'Detail', kind: 'prose', cell: (entry) => entry.detail },
              ]}
            />
          </Card>
        )
      }
    </Loaded>
  );
}
