import { keepPreviousData, useInfiniteQuery } from '@tanstack/react-query';
import { ScrollText } from 'lucide-react';
import { useState } from 'react';
import { queries } from '../api/queries.ts';
import { DataTable } from '../ui/data-table.tsx';
import { capitalise, formatTime, withLocalTimes } from '../ui/format.ts';
import { Name } from '../ui/node.tsx';
import { Card, Page } from '../ui/page.tsx';
import { Empty, Loaded } from '../ui/states.tsx';

const LONGEST_SHOWN = 180;

/** "startMigration" as "Start migration". */
const inWords = (action: string) => capitalise(action.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`));

function Detail({ text }: { text: string }) {
  if (text.length <= LONGEST_SHOWN) return <span className="detail">{text}</span>;
  return (
    <details className="detail">
      <summary>{text.slice(0, LONGEST_SHOWN / 3)}…</summary>
      {text}
    </details>
  );
}

export function Audit() {
  return (
    <Page title="Audit log" about="Who changed what, in every cluster and among the tokens.">
      <AuditEntries />
    </Page>
  );
}

export function AuditEntries({ cluster }: { cluster?: string }) {
  const [search, setSearch] = useState('');
  const query = useInfiniteQuery({
    ...queries.audit(cluster, search.trim() || undefined),
    placeholderData: keepPreviousData,
  });
  return (
    <Loaded query={query}>
      {(entries) =>
        entries.length === 0 && !search && !query.isPlaceholderData ? (
          <Empty icon={ScrollText} title="Nothing has been changed yet" />
        ) : (
          <Card title="Changes" about="Newest first.">
            <DataTable
              label="Audit log"
              rows={entries}
              rowKey={(entry) => entry.id}
              onFilter={setSearch}
              more={query}
              columns={[
                { title: 'When', cell: (entry) => formatTime(entry.at) },
                { title: 'Who', cell: (entry) => <Name text={entry.actor} /> },
                { title: 'Action', cell: (entry) => <strong>{inWords(entry.action)}</strong> },
                cluster === undefined && { title: 'Cluster', cell: (entry) => <Name text={entry.cluster ?? '–'} /> },
                { title: 'Detail', kind: 'prose', cell: (entry) => <Detail text={withLocalTimes(entry.detail)} /> },
              ]}
            />
          </Card>
        )
      }
    </Loaded>
  );
}
