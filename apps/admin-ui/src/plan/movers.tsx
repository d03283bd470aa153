import type { MoverChoice, Plan } from '@slotwise/protocol';
import { DataTable } from '../ui/data-table.tsx';
import { Button } from '../ui/form.tsx';
import { capitalise } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Action } from '../ui/states.tsx';
import { usePreview } from './use-preview.tsx';

/** Plans the same moves again with the other choice of mover. */
function ChangeMover({ plan }: { plan: Plan }) {
  const preview = usePreview();
  const isScanning = plan.mover === 'scan';
  if (!isScanning && !plan.movers?.some(({ mover }) => mover === 'stream')) return null;
  return (
    <Action error={preview.error}>
      <Button
        inactive={preview.isPending}
        onClick={() => preview.mutate({ recheck: plan.id, mover: isScanning ? 'auto' : 'scan' })}
      >
        {isScanning ? 'Stream where it is safe' : 'Scan instead'}
      </Button>
    </Action>
  );
}

export function Movers({ plan, canChange }: { plan: Plan; canChange: boolean }) {
  if (!plan.movers?.length) return null;
  return (
    <Card
      title="How keys move"
      about="The stream reads a source as a replica does, which makes it fork. A scan needs no fork, and is slower."
      actions={canChange && <ChangeMover plan={plan} />}
    >
      <DataTable<MoverChoice>
        label="Movers"
        rows={plan.movers}
        rowKey={({ node }) => node}
        filterBy={({ node, mover, reason }) => `${node} ${mover} ${reason}`}
        pageSize={8}
        columns={[
          { title: 'Source', sort: ({ node }) => node, cell: ({ node }) => <NodeName id={node} /> },
          { title: 'Mover', sort: ({ mover }) => mover, cell: ({ mover }) => capitalise(mover) },
          { title: 'Why', kind: 'prose', cell: ({ reason }) => reason },
        ]}
      />
    </Card>
  );
}
