import { parseSlots, slotsByOwner } from '@slotwise/placement';
import { useQuery } from '@tanstack/react-query';
import { useNavigate, useSearch } from '@tanstack/react-router';
import { useMemo, useState } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { Legend } from '../grid/legend.tsx';
import { paintAmounts, scaleOf } from '../grid/paint.ts';
import { stillToMove, tablesOfPlan } from '../grid/plan-tables.ts';
import { SlotGrid } from '../grid/slot-grid.tsx';
import type { Moving } from '../grid/stripes.tsx';
import { useActiveMigration } from '../migration/active-migration.tsx';
import { usePreview } from '../plan/use-preview.tsx';
import { optionOrFirst, Segments } from '../ui/form.tsx';
import { plural } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';
import { KeyFinder } from './key-finder.tsx';
import { HeatScale, MEASURES } from './measures.tsx';
import { NodeChips } from './node-chips.tsx';
import { SelectionCard } from './selection-card.tsx';
import { useGestures } from './use-gestures.ts';
import { useSelection } from './use-selection.ts';

const COLOURINGS = { owner: 'Owner', keys: 'Keys', bytes: 'Bytes', traffic: 'Traffic' };

/** A selection this small is hard to spot, so each of its slots gets a ring. */
const MAX_MARKED_SLOTS = 3;

/** The slots that the migration under way has yet to move. */
function useMoving(): Moving | undefined {
  const { name, table } = useCluster();
  const planId = useActiveMigration((migration) => migration.planId);
  const plan = useQuery({ ...queries.plan(name, planId ?? ''), enabled: planId !== undefined }).data;
  const tables = useMemo(() => plan && tablesOfPlan(plan), [plan]);
  return useMemo(() => tables && { slots: stillToMove(tables, table), to: tables.after }, [tables, table]);
}

export function GridView() {
  const { name, map, table } = useCluster();
  const search = useSearch({ from: '/clusters/$name/slots' });
  const navigate = useNavigate({ from: '/clusters/$name/slots' });
  const isAdmin = useIsAdmin();
  const preview = usePreview();
  const selection = useSelection();
  const moveTo = (to: string) => preview.mutate({ moves: [{ slots: selection.text, to }] });
  const { control, cursor, dragged } = useGestures(selection, isAdmin ? moveTo : undefined);
  const [pointedNode, setPointedNode] = useState<string>();
  const [keySlot, setKeySlot] = useState<number>();

  const colouring = optionOrFirst<keyof typeof COLOURINGS>(COLOURINGS, search.colour);
  const measure = colouring === 'owner' ? undefined : MEASURES[colouring];
  // Sampling costs the nodes something, so it waits until its figures would be shown.
  const load = useQuery({ ...queries.slotLoad(name), enabled: measure !== undefined || selection.slots.length > 0 });
  const amounts = measure && load.data?.[measure.field];
  const scale = useMemo(() => amounts && scaleOf(amounts), [amounts]);
  const pixels = useMemo(() => measure && paintAmounts(amounts ?? [], scale?.full ?? 0), [measure, amounts, scale]);
  const owned = useMemo(() => slotsByOwner(table), [table]);
  const frozen = useMemo(() => parseSlots(map.frozen), [map.frozen]);
  const moving = useMoving();
  const marks = [cursor, keySlot, scale?.peak ? amounts?.indexOf(scale.peak) : undefined];

  return (
    <>
      <Card
        title={`Map version ${map.version}`}
        about={`Drag, or use the arrow keys with Shift, to select.${isAdmin ? ' Drag a selection onto a node to move it there.' : ''}`}
        actions={
          <Segments
            label="Colour by"
            options={COLOURINGS}
            value={colouring}
            onChange={(colour) => void navigate({ search: { ...search, colour }, resetScroll: false })}
          />
        }
      >
        <SlotGrid
          label="Slot grid. Arrow keys select, Shift extends, Escape clears."
          {...{ table, pixels, frozen, moving, control }}
          highlighted={pointedNode === undefined ? selection.slots : owned.get(pointedNode)}
          marks={selection.slots.length <= MAX_MARKED_SLOTS ? [...marks, ...selection.slots] : marks}
          detail={(slot) => amounts && <span>{measure.format(amounts[slot] ?? 0)}</span>}
        />
        {measure && (load.error ? <Failure error={load.error} /> : <HeatScale measure={measure} scale={scale} />)}
        <NodeChips owned={owned} dragged={dragged} onPoint={setPointedNode} onPick={selection.keep} />
        {moving && <Legend keys={['striped', 'frozen']} />}
      </Card>
      <div className="wide-narrow">
        <SelectionCard selection={selection} load={load.data} preview={preview} onMove={moveTo} />
        <KeyFinder onFind={setKeySlot} />
      </div>
      {dragged && (
        <span className="dragged" style={{ left: dragged.x, top: dragged.y }}>
          Move {plural(selection.slots.length, 'slot')} to {dragged.over ?? '…'}
        </span>
      )}
    </>
  );
}
