import type { ClientView } from '@slotwise/protocol';
import { useInfiniteQuery } from '@tanstack/react-query';
import { Cable } from 'lucide-react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { type Column, DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatClock, formatCount, plural, sumOf } from '../ui/format.ts';
import { Card, Figure, Figures, Page } from '../ui/page.tsx';
import { Badge, Empty, Loaded } from '../ui/states.tsx';
import { Connect } from './connect.tsx';

function describe({ address, kind, sdkVersion, connections }: ClientView): string {
  const served = connections === undefined ? [] : [plural(connections, 'connection')];
  return [address, `${kind ?? 'SDK'} ${sdkVersion}`, ...served].join(' · ');
}

const COLUMNS: Column<ClientView>[] = [
  {
    title: 'Client',
    kind: 'prose',
    sort: (client) => client.name,
    cell: (client) => (
      <>
        <strong>{client.name}</strong>
        <p className="hint">{describe(client)}</p>
      </>
    ),
  },
  {
    title: 'Map version',
    sort: (client) => client.mapVersion,
    cell: ({ mapVersion, lag }) => (
      <span className="node">
        {mapVersion} {lag > 0 ? <Badge word={`${lag} behind`} tone="warn" /> : <Badge word="current" tone="good" />}
      </span>
    ),
  },
  numberColumn('Calls', (client) => client.calls),
  numberColumn(
    'Errors',
    (client) => client.errors,
    (errors) => <span className={errors > 0 ? 'problem' : ''}>{formatCount(errors)}</span>,
  ),
  numberColumn('Redirects', (client) => client.redirects),
  numberColumn('Last report', (client) => Date.parse(client.lastSeenAt), formatClock),
];

export function Clients() {
  const { name, map } = useCluster();
  const query = useInfiniteQuery(queries.clients(name));
  const scope = query.hasNextPage ? 'among those read so far' : 'since they connected';
  return (
    <Page
      title="Clients"
      about="Every SDK, connector and proxy that has reported lately. One with an old map is redirected by the nodes."
    >
      <Loaded query={query}>
        {(clients) =>
          clients.length === 0 ? (
            <Empty icon={Cable} title="No client is connected">
              <p>A service or a proxy appears here as soon as it connects with a client token.</p>
            </Empty>
          ) : (
            <>
              <Figures>
                <Figure label="Connected" value={formatCount(clients.length) + (query.hasNextPage ? '+' : '')} />
                <Figure
                  label="Behind"
                  value={formatCount(clients.filter((client) => client.lag > 0).length)}
                  note={`the map is at version ${map.version}`}
                />
                <Figure label="Errors" value={formatCount(sumOf(clients, (client) => client.errors))} note={scope} />
                <Figure
                  label="Redirects"
                  value={formatCount(sumOf(clients, (client) => client.redirects))}
                  note={scope}
                />
              </Figures>
              <Card title="Each client">
                <DataTable
                  label="Clients"
                  rows={clients}
                  rowKey={(client) => client.id}
                  filterBy={(client) => `${client.name} ${describe(client)}`}
                  columns={COLUMNS}
                  more={query}
                />
              </Card>
            </>
          )
        }
      </Loaded>
      <Connect />
    </Page>
  );
}
