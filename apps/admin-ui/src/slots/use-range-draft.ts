import { buildTable, type RangeRow, rangesOfTable } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { changedSlots } from '../grid/plan-tables.ts';
import { useDraftState } from '../ui/draft.tsx';

interface RangeDraft {
  ranges: RangeRow[];
  /** The map that the first edit was made on. */
  base: { version: number; table: string[] };
}

/** Edits to the cluster's key ranges. They belong to one map, since on a later one they would undo what has moved. */
export function useRangeDraft() {
  const { cluster, map, table } = useCluster();
  const { keyMapping, nodes } = cluster;
  const [draft, setDraft] = useDraftState<RangeDraft | undefined>('ranges', undefined);
  const present = useMemo(() => rangesOfTable(keyMapping, table), [keyMapping, table]);
  const isOutdated = useMemo(
    () => draft !== undefined && changedSlots(draft.base.table, table).length > 0,
    [draft, table],
  );
  const latest = { version: map.version, table };

  const { edited, problem } = useMemo(() => {
    if (!draft) return {};
    if (draft.ranges.some((row) => row.from === '')) return { problem: 'Say where each range begins.' };
    try {
      return { edited: buildTable({ strategy: { type: 'range', ranges: draft.ranges }, nodes, keyMapping }) };
    } catch (error) {
      return { problem: messageOf(error) };
    }
  }, [draft, nodes, keyMapping]);
  // Only the slots that were edited differ from the present map, whatever else has moved since.
  const result = useMemo(
    () =>
      draft && edited
        ? table.map((owner, slot) => (edited[slot] === draft.base.table[slot] ? owner : edited[slot]!))
        : table,
    [draft, edited, table],
  );

  return {
    ranges: draft?.ranges ?? present,
    isEdited: draft !== undefined,
    /** The version that the edits were made on, if slots have changed owner since. */
    outdatedVersion: isOutdated ? draft!.base.version : undefined,
    problem,
    result,
    edit: (ranges: RangeRow[]) => setDraft({ ranges, base: draft?.base ?? latest }),
    carryOver: () => setDraft({ ranges: rangesOfTable(keyMapping, result), base: latest }),
    discard: () => setDraft(undefined),
  };
}
