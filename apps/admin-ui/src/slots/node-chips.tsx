import { useCluster } from '../api/cluster-context.ts';
import { formatCount } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import type { DraggedSelection } from './use-gestures.ts';

/** With more nodes than this the chips shrink, and Tab skips them. The Table view and "Move to" list the same nodes. */
const MAX_LARGE_CHIPS = 24;

interface ChipsProps {
  owned: Map<string, number[]>;
  dragged?: DraggedSelection;
  onPoint: (node: string | undefined) => void;
  onPick: (slots: string) => void;
}

/** The grid's legend. Pointing at a node lights its slots, pressing selects them, and a selection can be dropped on it. */
export function NodeChips({ owned, dragged, onPoint, onPick }: ChipsProps) {
  const { nodes } = useCluster().map;
  const dense = nodes.length > MAX_LARGE_CHIPS;
  return (
    <div
      className={`chips ${dense ? 'dense' : ''} ${dragged ? 'receiving' : ''}`}
      role="group"
      aria-label="Nodes"
      tabIndex={dense ? 0 : undefined}
    >
      {nodes.map(({ id, slots }) => (
        <button
          key={id}
          data-node={id}
          className={dragged?.over === id ? 'over' : ''}
          title={`Select the slots of ${id}`}
          tabIndex={dense ? -1 : 0}
          onPointerEnter={() => onPoint(id)}
          onPointerLeave={() => onPoint(undefined)}
          onClick={() => onPick(slots)}
        >
          <NodeName id={id} /> {!dense && <span className="muted">{formatCount(owned.get(id)?.length ?? 0)}</span>}
        </button>
      ))}
    </div>
  );
}
