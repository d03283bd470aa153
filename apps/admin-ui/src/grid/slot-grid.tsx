import type { SlotTable } from '@slotwise/placement';
import { type ComponentProps, type ReactNode, useLayoutEffect, useMemo, useRef, useState } from 'react';
import { NodeName, useColourOf } from '../ui/node.tsx';
import { centreOf, COLUMNS, labelsOf, pathOver, ROWS, slotAt } from './geometry.ts';
import { isScattered, paintOwners, type Pixels, highlight } from './paint.ts';
import { type Moving, Stripes } from './stripes.tsx';

const NONE: readonly number[] = [];
const lines = (count: number, line: (at: number) => string) =>
  Array.from({ length: count - 1 }, (_, i) => line(i + 1)).join('');
const ROW_LINES = lines(ROWS, (y) => `M0 ${y}H${COLUMNS}`);
const COLUMN_LINES = lines(COLUMNS, (x) => `M${x} 0V${ROWS}`);
const AXIS = [0, 4096, 8192, 12288];

interface GridProps {
  label: string;
  table: SlotTable;
  /** Colours other than the owners'. */
  pixels?: Pixels;
  /** The slots to highlight, in ascending order like `frozen`. All others are drawn faint. */
  highlighted?: readonly number[];
  frozen?: readonly number[];
  moving?: Moving;
  /** Slots to draw a ring around. */
  marks?: readonly (number | undefined)[];
  /** Renders more detail for the slot under the pointer. */
  detail?: (slot: number) => ReactNode;
  /** Handlers and roles that make the grid a control. */
  control?: ComponentProps<'div'>;
}

/** All slots at once. The canvas has one pixel a slot and the browser enlarges it, so a repaint is one small copy. */
export function SlotGrid({
  label,
  table,
  pixels,
  highlighted = NONE,
  marks = NONE,
  detail,
  control,
  ...over
}: GridProps) {
  const { moving, frozen = NONE } = over;
  const canvas = useRef<HTMLCanvasElement>(null);
  const [hovered, setHovered] = useState<number>();
  const colourOf = useColourOf();
  const picture = useMemo(() => pixels ?? paintOwners(table, colourOf), [pixels, table, colourOf]);
  const labels = useMemo(() => (pixels ? [] : labelsOf(table)), [pixels, table]);
  const plain = useMemo(() => !pixels && isScattered(table), [pixels, table]);
  const frozenPath = useMemo(() => pathOver(frozen), [frozen]);

  useLayoutEffect(() => {
    canvas.current
      ?.getContext('2d')
      ?.putImageData(new ImageData(highlight(picture, highlighted, plain), COLUMNS), 0, 0);
  }, [picture, highlighted, plain]);

  return (
    <div className="slot-grid">
      <div className="axis" aria-hidden>
        {AXIS.map((slot) => (
          <span key={slot}>{slot}</span>
        ))}
      </div>
      <div
        className="cells"
        role="img"
        aria-label={label}
        {...control}
        onPointerMove={(event) => {
          setHovered(slotAt(event));
          control?.onPointerMove?.(event);
        }}
        onPointerLeave={() => setHovered(undefined)}
      >
        <canvas ref={canvas} width={COLUMNS} height={ROWS} />
        <svg viewBox={`0 0 ${COLUMNS} ${ROWS}`} preserveAspectRatio="none" aria-hidden>
          {moving && <Stripes {...moving} />}
          <path className="frozen" d={frozenPath} />
          <path className="rule" d={ROW_LINES} />
          <path className="rule columns" d={COLUMN_LINES} />
        </svg>
        {labels.map(({ node, top }) => (
          <span key={top} className="owner" style={{ top }} aria-hidden>
            {node}
          </span>
        ))}
        {marks.map((slot, i) => slot !== undefined && <span key={i} className="mark" style={centreOf(slot)} />)}
        {hovered !== undefined && (
          <span
            className={`tip ${hovered % COLUMNS > COLUMNS / 2 ? 'left' : ''}`}
            style={centreOf(hovered)}
            aria-hidden
          >
            <strong>Slot {hovered}</strong>
            <NodeName id={table[hovered]!} />
            {detail?.(hovered)}
          </span>
        )}
      </div>
    </div>
  );
}
