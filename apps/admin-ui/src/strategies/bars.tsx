import { Bar, BarChart, LabelList, ReferenceLine, XAxis, YAxis } from 'recharts';
import { capitalise, formatShare, maxOf } from '../ui/format.ts';

interface BarsProps {
  label: string;
  bars: { name: string; value: number }[];
  /** The bar that stands out. */
  best: string;
  mark?: number;
}

export default function Bars({ label, bars, best, mark }: BarsProps) {
  // Colours are reserved for nodes and states, so the best bar is only darker than the others.
  const data = bars.map((bar) => ({ ...bar, fill: bar.name === best ? 'var(--ink)' : 'var(--bar)' }));
  const widest = Math.max(
    maxOf(bars, (bar) => bar.value),
    mark ?? 0,
    0.01,
  );
  return (
    <BarChart
      responsive
      className="chart"
      layout="vertical"
      data={data}
      margin={{ right: 52 }}
      accessibilityLayer={false}
      role="img"
      aria-label={label}
    >
      <XAxis type="number" domain={[0, widest]} hide />
      <YAxis
        type="category"
        dataKey="name"
        width={96}
        interval={0}
        tickLine={false}
        axisLine={false}
        tickFormatter={(name: string) => capitalise(name).replace(' ', '\u00a0')}
      />
      {mark !== undefined && <ReferenceLine x={mark} strokeDasharray="3 3" />}
      <Bar dataKey="value" barSize={14} radius={2} minPointSize={2} isAnimationActive={false}>
        <LabelList dataKey="value" position="right" offset={8} formatter={(value) => formatShare(Number(value))} />
      </Bar>
    </BarChart>
  );
}
