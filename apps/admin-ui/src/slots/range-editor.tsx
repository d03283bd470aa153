import { keyRangeOfSlots, type RangeRow, SLOT_COUNT, slotsOfRange } from '@slotwise/placement';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { changedSlots } from '../grid/plan-tables.ts';
import { SlotGrid } from '../grid/slot-grid.tsx';
import { HomesInRanges } from '../groups/homes.tsx';
import { usePreview } from '../plan/use-preview.tsx';
import { type Column, DataTable } from '../ui/data-table.tsx';
import { Button, Form, optionsOf, Submit } from '../ui/form.tsx';
import { plural } from '../ui/format.ts';
import { NodeName, Swatch } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Failure, Notice } from '../ui/states.tsx';
import { useRangeDraft } from './use-range-draft.ts';

type Row = RangeRow & { index: number };

/** Each range ends where the next begins, so an edit can leave neither a gap nor an overlap. */
const chained = (rows: RangeRow[]): RangeRow[] =>
  rows.map(({ from, node }, i) => ({ from, to: rows[i + 1]?.from, node }));

export function RangeEditor() {
  const { cluster, map, table } = useCluster();
  const { keyMapping, nodes } = cluster;
  const isAdmin = useIsAdmin();
  const preview = usePreview();
  const draft = useRangeDraft();
  const { ranges, problem, outdatedVersion, result: edited } = draft;
  const changed = useMemo(() => changedSlots(table, edited), [table, edited]);

  const edit = ({ index }: Row, ...replacement: RangeRow[]) =>
    draft.edit(chained(ranges.toSpliced(index, 1, ...replacement)));
  const split = (row: Row) => {
    // `slotsOfRange` includes its upper end, which is the next range's first slot.
    const slots = slotsOfRange(keyMapping, row.from, row.to).slice(0, row.to === undefined ? undefined : -1);
    const from = slots.length > 1 ? keyRangeOfSlots(keyMapping, slots[slots.length >> 1]!, SLOT_COUNT)?.from : '';
    edit(row, row, { from, node: row.node });
  };

  const noun = keyMapping.type === 'numeric' ? 'id' : 'key';
  const columns: (Column<Row> | false)[] = [
    {
      title: `From ${noun}`,
      cell: (row) =>
        isAdmin && row.index > 0 ? (
          <input
            aria-label={`Start of range ${row.index + 1}`}
            value={row.from}
            onChange={(event) => edit(row, { ...row, from: event.target.value })}
          />
        ) : (
          (row.from ?? 'The start')
        ),
    },
    { title: 'Up to, not including', cell: (row) => row.to ?? 'The end' },
    {
      title: 'Node',
      cell: (row) =>
        isAdmin ? (
          <span className="node">
            <Swatch id={row.node} />
            <select
              aria-label={`Node of range ${row.index + 1}`}
              value={row.node}
              onChange={(event) => edit(row, { ...row, node: event.target.value })}
            >
              {optionsOf(nodes.map(({ id }) => id))}
            </select>
          </span>
        ) : (
          <NodeName id={row.node} />
        ),
    },
    isAdmin && {
      title: 'Actions',
      kind: 'actions',
      cell: (row) => (
        <>
          {row.index > 0 && (
            <Button className="quiet" aria-label={`Merge up range ${row.index + 1}`} onClick={() => edit(row)}>
              Merge up
            </Button>
          )}
          <Button
            className="quiet"
            aria-label={`Split range ${row.index + 1}`}
            inactive={problem !== undefined}
            onClick={() => split(row)}
          >
            Split
          </Button>
        </>
      ),
    },
  ];
  const about =
    keyMapping.type === 'numeric'
      ? `A slot holds ${plural(keyMapping.width, 'id')}, so a range begins at a multiple of that.`
      : "A range begins at one of the key mapping's split points.";

  return (
    <>
      <Card title="Key ranges" about={about}>
        <Form onSubmit={() => preview.mutate({ strategy: { type: 'range', ranges }, baseVersion: map.version })}>
          {outdatedVersion !== undefined && (
            <Notice
              tone="warn"
              action={
                <Button inactive={problem !== undefined} onClick={draft.carryOver}>
                  Carry my edits over
                </Button>
              }
            >
              Slots have changed owner since map version {outdatedVersion}, on which you made these edits. Carry them
              over to the present map, or discard them.
            </Notice>
          )}
          <DataTable
            label="Key ranges"
            rows={ranges.map((row, index) => ({ ...row, index }))}
            rowKey={(row) => row.index}
            columns={columns}
          />
          {problem && <Notice tone="bad">{problem}</Notice>}
          <Failure error={preview.error} />
          {isAdmin && (
            <div className="row end">
              <p className="muted" role="status">
                {draft.isEdited && !problem && `${plural(changed.length, 'slot')} would move.`}
              </p>
              <Button inactive={!draft.isEdited} onClick={draft.discard}>
                Discard edits
              </Button>
              <Submit inactive={changed.length === 0 || outdatedVersion !== undefined || preview.isPending}>
                Preview
              </Submit>
            </div>
          )}
        </Form>
      </Card>
      <HomesInRanges edited={edited} />
      <Card title={changed.length > 0 ? 'Slots after these edits' : 'Slots now'}>
        <SlotGrid label="Slot owners under these ranges" table={edited} highlighted={changed} />
      </Card>
    </>
  );
}
