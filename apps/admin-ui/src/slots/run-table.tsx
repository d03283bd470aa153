import { parseSlots, type SlotRun, slotRuns } from '@slotwise/placement';
import { useQuery } from '@tanstack/react-query';
import { useMemo, useState } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatBytes, formatRate, sumOf } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';
import { SlotLink } from './slot-link.tsx';

const listOf = ({ start, end }: SlotRun) => (end - start === 1 ? `${start}` : `${start}-${end - 1}`);

/** Matches the runs of the nodes with this text in their name, and those that have a slot of this list. */
function matcherOf(filter: string): (run: SlotRun) => boolean {
  const text = filter.trim().toLowerCase();
  try {
    const slots = new Set(parseSlots(text));
    const hasSlot = ({ start, end }: SlotRun) =>
      Array.from({ length: end - start }).some((_, i) => slots.has(start + i));
    return (run) => !text || run.node === text || hasSlot(run);
  } catch {
    return (run) => run.node.toLowerCase().includes(text);
  }
}

/** What the grid shows, as text. */
export function RunTable() {
  const { name, table } = useCluster();
  const { data: load, error } = useQuery(queries.slotLoad(name));
  const [filter, setFilter] = useState('');
  const rows = useMemo(
    () =>
      slotRuns(table).map((run) => {
        const total = (amounts?: number[]) => amounts && sumOf(amounts.slice(run.start, run.end), (amount) => amount);
        return { ...run, keys: total(load?.keys), bytes: total(load?.bytes), calls: total(load?.callsPerSecond) };
      }),
    [table, load],
  );
  return (
    <Card
      title="Runs of slots"
      about={`Neighbouring slots with one owner. ${load || error ? 'Keys, bytes and calls are estimated from a sample.' : 'Sampling the nodes…'}`}
    >
      <Failure error={error} />
      <DataTable<(typeof rows)[number]>
        label="Runs of slots"
        rows={rows.filter(matcherOf(filter))}
        rowKey={(run) => run.start}
        onFilter={setFilter}
        columns={[
          { title: 'Slots', sort: (run) => run.start, cell: (run) => <SlotLink slots={listOf(run)} /> },
          { title: 'Owner', sort: (run) => run.node, cell: (run) => <NodeName id={run.node} /> },
          numberColumn('Count', (run) => run.end - run.start),
          numberColumn('Keys', (run) => run.keys),
          numberColumn('Data', (run) => run.bytes, formatBytes),
          numberColumn('Calls', (run) => run.calls, formatRate),
        ]}
      />
    </Card>
  );
}
