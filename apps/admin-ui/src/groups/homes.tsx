import { type Home, homeName, homesOf, type SlotTable } from '@slotwise/placement';
import type { MovedHome } from '@slotwise/protocol';
import { useCluster } from '../api/cluster-context.ts';
import { type Column, DataTable, numberColumn } from '../ui/data-table.tsx';
import { capitalise, formatBytes } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';

const HOME_COLUMNS: Column<Home>[] = [
  { title: 'What', cell: (home) => <strong>{capitalise(homeName(home))}</strong> },
  { title: 'Slot', kind: 'number', cell: ({ slot }) => slot },
];

const nodeColumn = <Row,>(title: string, idOf: (row: Row) => string): Column<Row> => ({
  title,
  cell: (row) => <NodeName id={idOf(row)} />,
});

export function MovedHomes({ homes }: { homes: MovedHome[] }) {
  return (
    <Card title="Databases and homes that move" about="Each is one slot, and moves in one piece.">
      <DataTable<MovedHome>
        label="Homes that move"
        rows={homes}
        rowKey={({ db }) => db}
        columns={[
          ...HOME_COLUMNS,
          nodeColumn('From', ({ from }) => from),
          nodeColumn('To', ({ to }) => to),
          numberColumn('Keys', ({ keys }) => keys),
          numberColumn('Data', ({ bytes }) => bytes, formatBytes),
        ]}
      />
    </Card>
  );
}

/** Where the cluster's homes are now, and where an edited table of ranges would put them. */
export function HomesInRanges({ edited }: { edited: SlotTable }) {
  const { cluster, table } = useCluster();
  const homes = homesOf(cluster.keyMapping);
  if (homes.length === 0) return null;
  return (
    <Card
      title="Homes"
      about="Ranges order only the keys that are spread. A home goes with the range that has its slot."
    >
      <DataTable<Home>
        label="Homes"
        rows={homes}
        rowKey={({ db }) => db}
        columns={[
          ...HOME_COLUMNS,
          nodeColumn('Node', ({ slot }) => table[slot]!),
          homes.some(({ slot }) => edited[slot] !== table[slot]) &&
            nodeColumn('After these edits', ({ slot }) => edited[slot]!),
        ]}
      />
    </Card>
  );
}
