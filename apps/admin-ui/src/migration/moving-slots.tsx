import { parseSlots } from '@slotwise/placement';
import { hasEnded, type Migration, type Plan } from '@slotwise/protocol';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { Legend } from '../grid/legend.tsx';
import { stillToMove, tablesOfPlan } from '../grid/plan-tables.ts';
import { SlotGrid } from '../grid/slot-grid.tsx';
import { formatCount } from '../ui/format.ts';

/** The plan's slots in their owners' colours, striped until they reach their target. */
export function MovingSlots({ plan, migration: { state, progress } }: { plan: Plan; migration: Migration }) {
  const live = useCluster();
  const tables = useMemo(() => tablesOfPlan(plan), [plan]);
  const { after, moving } = tables;
  const ended = hasEnded({ state });
  // Later migrations must not redraw what a completed one achieved.
  const table = state === 'completed' ? after : live.table;
  const pending = useMemo(() => stillToMove(tables, table), [tables, table]);
  const frozen = useMemo(() => (ended ? [] : parseSlots(live.map.frozen)), [ended, live.map.frozen]);
  const involved = new Set([...plan.moves.map((move) => move.to), ...plan.moves.map((move) => move.from)]);

  return (
    <>
      <SlotGrid
        label={`Slot owners, with ${formatCount(pending.length)} still to move`}
        {...{ table, frozen }}
        highlighted={moving}
        moving={{ slots: pending, to: after, progress: ended ? 0 : progress }}
        detail={(slot) => table[slot] !== after[slot] && <span>planned for {after[slot]}</span>}
      />
      <Legend
        nodes={[...involved]}
        keys={state === 'completed' ? ['faint'] : ended ? ['striped', 'faint'] : ['striped', 'frozen', 'faint']}
      />
    </>
  );
}
