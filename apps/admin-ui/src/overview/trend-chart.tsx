import type { History } from '@slotwise/protocol';
import { memo } from 'react';
import { CartesianGrid, Line, LineChart, Tooltip, XAxis, YAxis } from 'recharts';
import { formatClock } from '../ui/format.ts';
import { NodeName, useColourOf } from '../ui/node.tsx';
import { css } from '../ui/palette.ts';

type Sample = History['nodes'][number]['samples'][number];

interface TrendProps {
  history: History;
  figure: Exclude<keyof Sample, 'at'>;
  label: string;
  maxLines: number;
  format: (value: number) => string;
  tick: (value: number) => string;
}

const BARE = { tickLine: false, axisLine: false };

const nearest = (samples: Sample[], at: number) =>
  samples.reduce((best, sample) => (Math.abs(sample.at - at) < Math.abs(best.at - at) ? sample : best));

export default memo(function TrendChart({ history, figure, label, maxLines, format, tick }: TrendProps) {
  const colourOf = useColourOf();
  const lines = history.nodes
    .filter(({ samples }) => samples.length > 0)
    .sort((a, b) => b.samples.at(-1)![figure] - a.samples.at(-1)![figure])
    .slice(0, maxLines);
  const ends = [
    Math.min(...lines.map(({ samples }) => samples[0]!.at)),
    Math.max(...lines.map(({ samples }) => samples.at(-1)!.at)),
  ];

  // Nodes are sampled at slightly different moments, so each answers with its sample nearest to the pointer.
  const readings = ({ label: at }: { label?: string | number }) =>
    typeof at === 'number' && (
      <div className="chart-tip">
        <strong>{formatClock(at)}</strong>
        {lines.map(({ id, samples }) => (
          <p key={id} className="row spread">
            <NodeName id={id} /> {at < samples[0]!.at - 1000 ? '–' : format(nearest(samples, at)[figure])}
          </p>
        ))}
      </div>
    );

  return (
    <LineChart
      responsive
      className="chart"
      aria-label={`${label}, for each node over time`}
      margin={{ top: 8, right: 2 }}
    >
      <CartesianGrid vertical={false} />
      <XAxis
        {...BARE}
        dataKey="at"
        type="number"
        domain={ends}
        ticks={ends}
        interval="preserveStartEnd"
        tickFormatter={formatClock}
        height={24}
        tickMargin={6}
      />
      <YAxis
        {...BARE}
        width={54}
        tickCount={3}
        tickSize={2}
        tickFormatter={(value: number) => tick(value).replace(' ', '\u00a0')}
      />
      <Tooltip content={readings} isAnimationActive={false} />
      {lines.map(({ id, samples }) => (
        <Line
          key={id}
          data={samples}
          dataKey={figure}
          stroke={css(colourOf(id))}
          strokeWidth={1.75}
          dot={false}
          activeDot={false}
          isAnimationActive={false}
        />
      ))}
    </LineChart>
  );
});
