import { type History, measured } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { lazy, Suspense, useDeferredValue } from 'react';
import { whenReachable } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { Legend } from '../grid/legend.tsx';
import { formatBytes, formatCompact, formatCount, formatMs, formatRate, maxOf, sumOf } from '../ui/format.ts';
import { Failure, Loading } from '../ui/states.tsx';

const TrendChart = lazy(whenReachable(() => import('./trend-chart.tsx')));

/** More lines than this cannot be told apart. */
const MAX_LINES = 6;

const TRENDS = [
  { figure: 'opsPerSecond', label: 'Commands', combine: sumOf, format: formatRate, tick: formatCompact },
  { figure: 'latencyMs', label: 'Highest latency', combine: maxOf, format: formatMs, tick: formatMs },
  { figure: 'keys', label: 'Keys', combine: sumOf, format: formatCount, tick: formatCompact },
  { figure: 'usedMemory', label: 'Memory', combine: sumOf, format: formatBytes, tick: formatBytes },
] as const;

const hasLine = (history: History) => history.nodes.some(({ samples }) => samples.length > 1);

export function Trends() {
  const { name, cluster } = useCluster();
  const { nodes } = cluster;
  const query = useQuery(queries.history(name, nodes.length));
  // Charts are the slowest thing to draw, and must not hold up a click.
  const history = useDeferredValue(query.data);
  return (
    <section className="card" aria-label="Recent history">
      <div className="trends">
        {TRENDS.map(({ figure, label, combine, format, tick }) => (
          <figure key={figure}>
            <figcaption>
              {label}
              <span className="figure">{measured(nodes, figure, (values) => combine(values, Number), format)}</span>
            </figcaption>
            <div className="trend">
              {history && hasLine(history) ? (
                <Suspense fallback={<Loading />}>
                  <TrendChart {...{ history, figure, label, format, tick }} maxLines={MAX_LINES} />
                </Suspense>
              ) : history || query.error ? (
                <p className="hint">No history yet</p>
              ) : (
                <Loading />
              )}
            </div>
          </figure>
        ))}
      </div>
      <Failure error={query.error} />
      {nodes.length > MAX_LINES ? (
        <p className="hint">Each chart draws its {MAX_LINES} highest nodes. Point at a chart to see their names.</p>
      ) : (
        <Legend nodes={nodes.map((node) => node.id)} />
      )}
    </section>
  );
}
