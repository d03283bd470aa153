import type { Plan } from '@slotwise/protocol';
import { moveColumns, moveKey } from '../grid/move-columns.tsx';
import { type Column, DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatBytes, formatCount, formatRate } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Badge } from '../ui/states.tsx';

type PlanNode = Plan['nodes'][number];

const beforeAndAfterColumn = (
  title: string,
  figure: keyof PlanNode['after'],
  format: (value: number) => string,
): Column<PlanNode> =>
  numberColumn(
    title,
    (node) => node.after[figure],
    (after, { before }) =>
      before[figure] === after ? (
        <span className="muted">{format(after)}</span>
      ) : (
        <>
          <span className="muted">{format(before[figure] ?? 0)} → </span>
          <strong>{format(after)}</strong>
        </>
      ),
  );

const PAGE_SIZE = 8;
const slotsShifted = ({ before, after }: PlanNode) => Math.abs(after.slots - before.slots);

export function NodesBeforeAndAfter({ plan: { nodes } }: { plan: Plan }) {
  return (
    <DataTable<PlanNode>
      label="Nodes before and after"
      // Put the most affected nodes on the first page.
      rows={nodes.length > PAGE_SIZE ? nodes.toSorted((a, b) => slotsShifted(b) - slotsShifted(a)) : nodes}
      rowKey={(node) => node.id}
      filterBy={(node) => node.id}
      pageSize={PAGE_SIZE}
      columns={[
        {
          title: 'Node',
          sort: (node) => node.id,
          cell: ({ id, change }) => (
            <span className="node">
              <NodeName id={id} />
              {change !== 'kept' && <Badge word={change} />}
            </span>
          ),
        },
        numberColumn('Weight', (node) => node.weight, String),
        beforeAndAfterColumn('Slots', 'slots', formatCount),
        beforeAndAfterColumn('Keys', 'keys', formatCount),
        beforeAndAfterColumn('Data', 'bytes', formatBytes),
        nodes.some(({ after }) => after.callsPerSecond) && beforeAndAfterColumn('Calls', 'callsPerSecond', formatRate),
      ]}
    />
  );
}

export function Moves({ plan }: { plan: Plan }) {
  return (
    <Card title="What moves" about="Keys and bytes are estimated from a sample.">
      <DataTable<Plan['moves'][number]>
        label="Moves"
        rows={plan.moves}
        sorted={plan.moves.length > PAGE_SIZE ? { title: 'Data', sign: -1 } : undefined}
        rowKey={moveKey}
        filterBy={moveKey}
        pageSize={PAGE_SIZE}
        columns={[
          ...moveColumns,
          numberColumn('Keys', (move) => move.keys),
          numberColumn('Data', (move) => move.bytes, formatBytes),
        ]}
      />
    </Card>
  );
}
