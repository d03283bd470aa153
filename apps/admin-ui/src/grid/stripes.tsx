import type { SlotTable } from '@slotwise/placement';
import { useId, useMemo } from 'react';
import { useColourOf } from '../ui/node.tsx';
import { css } from '../ui/palette.ts';
import { pathOver } from './geometry.ts';

export interface Moving {
  /** The slots that have yet to move, ascending. */
  slots: readonly number[];
  /** The table that they are bound for. */
  to: SlotTable;
  /** How far the migration has come, from 0 to 1. */
  progress?: number;
}

/** The side of one tile of stripes, in cells. */
const TILE = 4;
const DIAGONALS = [-1, 0, 1].map((k) => `M${k * TILE - 1} ${TILE + 1}l${TILE + 2} ${-TILE - 2}`).join('');
const SPACING = TILE / Math.SQRT2;
const EDGES = 0.6;

/**
 * Stripes over the slots that have yet to move, in their targets' colours. A slot changes owner only when its whole
 * copy is done, so until then the stripes widen. Their edges keep them visible where the two colours look alike.
 */
export function Stripes({ slots, to, progress = 0 }: Moving) {
  const colourOf = useColourOf();
  const id = useId();
  const areas = useMemo(() => {
    const byColour = Map.groupBy(slots, (slot) => colourOf(to[slot]!));
    return Array.from(byColour, ([colour, part]) => ({ colour: css(colour), path: pathOver(part) }));
  }, [slots, to, colourOf]);
  const width = SPACING * (0.15 + 0.5 * progress);

  return areas.map(({ colour, path }, i) => (
    <g key={colour} className="stripes">
      <pattern id={`${id}-${i}`} width={TILE} height={TILE} patternUnits="userSpaceOnUse">
        <path className="edge" d={DIAGONALS} strokeWidth={width + EDGES} />
        <path d={DIAGONALS} stroke={colour} strokeWidth={width} />
      </pattern>
      <path d={path} fill={`url(#${id}-${i})`} />
    </g>
  ));
}
