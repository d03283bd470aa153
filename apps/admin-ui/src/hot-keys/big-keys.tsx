import type { BigKey } from '@slotwise/protocol';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatBytes } from '../ui/format.ts';
import { keyColumn, placeColumns } from './columns.tsx';

export function BigKeys({ keys, pageSize }: { keys: BigKey[]; pageSize: number }) {
  if (keys.length === 0) return <p className="muted">The sample found none.</p>;
  return (
    <DataTable<BigKey>
      label="Biggest keys"
      rows={keys}
      rowKey={(row) => keys.indexOf(row)}
      pageSize={pageSize}
      columns={[
        keyColumn,
        { title: 'Type', cell: (row) => row.type },
        ...placeColumns,
        numberColumn('Size', (row) => row.bytes, formatBytes),
      ]}
    />
  );
}
