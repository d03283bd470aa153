import type { Column } from '../ui/data-table.tsx';
import { NodeName } from '../ui/node.tsx';
import { SlotList } from './slot-list.tsx';

interface Move {
  from: string;
  to: string;
  slots: string;
}

export const moveKey = ({ from, to }: Move) => `${from} ${to}`;

export const moveColumns: Column<Move>[] = [
  { title: 'From', sort: (move) => move.from, cell: (move) => <NodeName id={move.from} /> },
  { title: 'To', sort: (move) => move.to, cell: (move) => <NodeName id={move.to} /> },
  { title: 'Slots', kind: 'prose', cell: (move) => <SlotList slots={move.slots} /> },
];
