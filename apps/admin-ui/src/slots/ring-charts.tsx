import { type RingPoint, SLOT_COUNT, slotRuns, type SlotTable } from '@slotwise/placement';
import { type MouseEvent, useMemo } from 'react';
import { clampSlot } from '../grid/geometry.ts';
import { formatCount } from '../ui/format.ts';
import { useColourOf } from '../ui/node.tsx';
import { css } from '../ui/palette.ts';

interface PictureProps {
  table: SlotTable;
  /** In clockwise order. */
  points: RingPoint[];
  centre: number;
}

const TURN = 2 * Math.PI;
const BAND = 84;
const MAX_TICKS = 480;

/** The point at a radius and a part of a turn, clockwise from the top. */
const at = (radius: number, turn: number) =>
  `${(radius * Math.sin(turn * TURN)).toFixed(3)} ${(-radius * Math.cos(turn * TURN)).toFixed(3)}`;

/** In two halves, since one SVG arc cannot make a whole circle. */
const arc = (from: number, to: number) =>
  `M${at(BAND, from)}` + [(from + to) / 2, to].map((end) => `A${BAND} ${BAND} 0 0 1 ${at(BAND, end)}`).join('');

/** One path a node, so that thousands of arcs make a handful of elements. */
function pathsByNode<T extends { node: string }>(items: T[], draw: (item: T) => string): [string, string][] {
  const paths = new Map<string, string>();
  for (const item of items) paths.set(item.node, (paths.get(item.node) ?? '') + draw(item));
  return [...paths];
}

export function RingChart({ table, points, centre, onPick }: PictureProps & { onPick: (slot: number) => void }) {
  const colourOf = useColourOf();
  const stride = Math.ceil(points.length / MAX_TICKS);
  const drawing = useMemo(() => {
    const band = pathsByNode(slotRuns(table), ({ start, end }) => arc(start / SLOT_COUNT, end / SLOT_COUNT));
    const drawn = points.filter((_, i) => i % stride === 0);
    const ticks = pathsByNode(drawn, ({ position }) => `M${at(65, position)}L${at(73, position)}`);
    const strokes = (paths: [string, string][], width: number) =>
      paths.map(([node, path]) => <path key={node} d={path} stroke={css(colourOf(node))} strokeWidth={width} />);
    return (
      <>
        <g>{strokes(band, 15)}</g>
        <g>{strokes(ticks, 0.6)}</g>
      </>
    );
  }, [table, points, stride, colourOf]);

  const pick = ({ currentTarget, clientX, clientY }: MouseEvent) => {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const turn = Math.atan2(clientX - left - width / 2, top + height / 2 - clientY) / TURN;
    onPick(clampSlot(((turn + 1) % 1) * SLOT_COUNT));
  };

  return (
    <svg
      className="dial"
      viewBox="-100 -100 200 200"
      role="img"
      aria-label="The ring. The Shares table has its figures."
      onClick={pick}
    >
      {drawing}
      <path className="needle" d="M0-93l-3.5-6h7z" transform={`rotate(${((centre + 0.5) / SLOT_COUNT) * 360})`} />
      <text className="large">{formatCount(points.length || SLOT_COUNT)}</text>
      <text y={12}>{points.length > 0 ? 'virtual nodes' : 'slots'}</text>
      {stride > 1 && <text y={22}>1 in {formatCount(stride)} drawn</text>}
    </svg>
  );
}

/** A short stretch of the ring, unrolled: every virtual node as a pin over the slots. */
export function CloseUp({ table, points, centre, start, span }: PictureProps & { start: number; span: number }) {
  const colourOf = useColourOf();
  const along = (slots: number) => `${(slots / span) * 100}%`;
  const pins = points.filter(({ position }) => position * SLOT_COUNT >= start && position * SLOT_COUNT < start + span);
  const runs = slotRuns(table.slice(start, start + span));
  return (
    <svg className="close-up" role="img" aria-label={`${pins.length} virtual nodes over ${span} slots`}>
      {runs.map((run) => (
        <rect
          key={run.start}
          x={along(run.start)}
          width={along(run.end - run.start)}
          y={52}
          height={32}
          fill={css(colourOf(run.node))}
        >
          <title>{run.node}</title>
        </rect>
      ))}
      {pins.map(({ node, position }, i) => {
        const x = along(position * SLOT_COUNT - start);
        const y = 10 + (i % 3) * 13;
        return (
          <g key={i} color={css(colourOf(node))}>
            <title>{node}</title>
            <line x1={x} x2={x} y1={y} y2={52} stroke="currentColor" />
            <circle cx={x} cy={y} r={4.5} fill="currentColor" />
          </g>
        );
      })}
      <text x={along(centre + 0.5 - start)} y={99}>
        ▲
      </text>
    </svg>
  );
}
