import { diffTables, formatSlots, parseSlots } from '@slotwise/placement';
import { type ClusterMap, type MapVersion, tableOf } from '@slotwise/protocol';
import { useInfiniteQuery, useQuery } from '@tanstack/react-query';
import { Link } from '@tanstack/react-router';
import { useMemo } from 'react';
import { hasCode } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { Legend } from '../grid/legend.tsx';
import { moveColumns, moveKey } from '../grid/move-columns.tsx';
import { changedSlots } from '../grid/plan-tables.ts';
import { SlotGrid } from '../grid/slot-grid.tsx';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { capitalise, formatTime } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Loaded, Pending } from '../ui/states.tsx';
import { describeDifferences } from './differences.ts';

function Origin({ version: { reason, createdAt, author, migration } }: { version: MapVersion }) {
  const { name } = useCluster();
  return (
    <>
      {migration ? (
        <Link to="/clusters/$name/migrations/$id" params={{ name, id: migration }}>
          {capitalise(reason)}
        </Link>
      ) : (
        capitalise(reason)
      )}
      <p className="hint">
        {formatTime(createdAt)}
        {`, by ${author}`}
      </p>
    </>
  );
}

export function Versions({ wanted }: { wanted?: number }) {
  const { name, map } = useCluster();
  const query = useInfiniteQuery(queries.versions(name));
  const open = wanted ?? map.version;
  const linkCell = ({ version }: MapVersion) => (
    <Link
      to="/clusters/$name/history"
      params={{ name }}
      search={{ version: String(version) }}
      resetScroll={false}
      className={version === open ? 'open' : ''}
    >
      Version {version}
    </Link>
  );
  return (
    <div className="halves top">
      <Card title="Map versions" about="Newest first.">
        <Loaded query={query}>
          {(versions) => (
            <DataTable
              label="Map versions"
              rows={versions}
              rowKey={(row) => row.version}
              pageSize={8}
              more={query}
              columns={[
                { title: 'Version', cell: linkCell },
                { title: 'Why, when and who', kind: 'prose', cell: (row) => <Origin version={row} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
      <Version version={open} />
    </div>
  );
}

function Version({ version }: { version: number }) {
  const { cluster } = useCluster();
  const current = useQuery(queries.map(cluster, version));
  const earlier = useQuery({ ...queries.map(cluster, version - 1), enabled: version > 1 });
  const oldest = version === 1 || hasCode(earlier.error, 'not-found');
  return (
    <Card
      title={`Version ${version}`}
      about={oldest ? 'No earlier version is kept.' : `Against version ${version - 1}.`}
    >
      <Loaded query={current}>
        {(map) => (oldest || earlier.data ? <Difference from={earlier.data} map={map} /> : <Pending query={earlier} />)}
      </Loaded>
    </Card>
  );
}

function Difference({ map, from = map }: { map: ClusterMap; from?: ClusterMap }) {
  const { table, moves, changed, frozen } = useMemo(() => {
    const [before, table] = [tableOf(from), tableOf(map)];
    const moves = diffTables(before, table).map((move) => ({
      ...move,
      slots: formatSlots(move.slots),
      count: move.slots.length,
    }));
    return { table, moves, changed: changedSlots(before, table), frozen: parseSlots(map.frozen) };
  }, [from, map]);
  return (
    <>
      <SlotGrid label={`Slot owners in version ${map.version}`} table={table} highlighted={changed} frozen={frozen} />
      <Legend nodes={map.nodes.map((node) => node.id)} keys={frozen.length > 0 ? ['frozen'] : []} />
      {from !== map && (
        <ul className="bullets">
          {describeDifferences(from, map, changed.length).map((sentence) => (
            <li key={sentence}>{sentence}</li>
          ))}
        </ul>
      )}
      {moves.length > 0 && (
        <DataTable
          label="Slots that changed owner"
          rows={moves}
          rowKey={moveKey}
          pageSize={6}
          columns={[...moveColumns, numberColumn<{ count: number }>('Count', (move) => move.count)]}
        />
      )}
    </>
  );
}
