import { inDatabase, keyText } from '@slotwise/protocol';
import { SlotLink } from '../slots/slot-link.tsx';
import type { Column } from '../ui/data-table.tsx';
import { NodeName } from '../ui/node.tsx';

export const keyColumn: Column<{ key: string; db?: number }> = {
  title: 'Key',
  kind: 'prose',
  cell: ({ key, db }) => (
    <>
      <code className="key">{keyText(key)}</code>
      <span className="muted">{inDatabase(db)}</span>
    </>
  ),
};

export const placeColumns: Column<{ slot: number; node: string }>[] = [
  { title: 'Slot', sort: (row) => row.slot, cell: (row) => <SlotLink slots={String(row.slot)} /> },
  { title: 'Node', sort: (row) => row.node, cell: (row) => <NodeName id={row.node} /> },
];
