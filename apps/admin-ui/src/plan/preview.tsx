import { SLOT_COUNT } from '@slotwise/placement';
import type { Plan } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { Link, useParams } from '@tanstack/react-router';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { Legend } from '../grid/legend.tsx';
import { changedSlots, tablesOfPlan } from '../grid/plan-tables.ts';
import { SlotGrid } from '../grid/slot-grid.tsx';
import { BigKeys } from '../hot-keys/big-keys.tsx';
import { ActiveMigration } from '../migration/active.tsx';
import { formatBytes, formatCount, formatDuration, formatRate, formatShare, formatTime } from '../ui/format.ts';
import { NodeColours } from '../ui/node.tsx';
import { Card, Figure, Figures, Page, PendingPage } from '../ui/page.tsx';
import { Badge, Notice } from '../ui/states.tsx';
import { AcceptChecks } from './accept.tsx';
import { Checks } from './checks.tsx';
import { Holdings, Moves } from './effects.tsx';
import { Movers } from './movers.tsx';
import { Start } from './start.tsx';

export function Preview() {
  const { name, id } = useParams({ from: '/clusters/$name/plans/$id' });
  const query = useQuery(queries.plan(name, id));
  if (!query.data) return <PendingPage title="Plan" query={query} />;
  return (
    <NodeColours nodes={query.data.nodes}>
      <PlanView plan={query.data} />
    </NodeColours>
  );
}

function PlanView({ plan }: { plan: Plan }) {
  const { name, cluster, table } = useCluster();
  const isAdmin = useIsAdmin();
  const { before, after, moving } = useMemo(() => tablesOfPlan(plan), [plan]);
  const stale = useMemo(() => changedSlots(before, table).length > 0, [before, table]);
  const planAgain = isAdmin && (
    <Link to="/clusters/$name/plans" params={{ name }} className="button">
      Plan again
    </Link>
  );

  return (
    <Page
      title={plan.summary}
      badge={<Badge word="preview" />}
      about={`Planned by ${plan.createdBy} on ${formatTime(plan.createdAt)}, from map version ${plan.baseVersion}.`}
    >
      <ActiveMigration />
      {stale && !cluster.activeMigration && (
        <Notice tone="warn" action={planAgain}>
          Slots have changed owner since this plan was made, so it can no longer be started.
        </Notice>
      )}
      {!plan.startable && (
        <Notice
          tone="bad"
          action={
            isAdmin && (
              <div className="row">
                {!stale && <AcceptChecks plan={plan} />}
                {planAgain}
              </div>
            )
          }
        >
          This plan cannot be started. {plan.checks.find((check) => check.verdict === 'fail')?.message}
        </Notice>
      )}
      <Figures>
        <Figure
          label="Slots to move"
          value={formatCount(plan.slotsMoved)}
          note={`${formatShare(plan.slotsMoved / SLOT_COUNT)} of all`}
        />
        <Figure
          label="Data to copy"
          value={formatBytes(plan.bytesMoved)}
          note={`about ${formatCount(plan.keysMoved)} keys`}
        />
        <Figure label="Estimated time" value={formatDuration(plan.estimatedSeconds)} note="without a rate limit" />
        <Figure
          label="Load when planned"
          value={formatRate(plan.load.now)}
          note={`lately ${formatRate(plan.load.recentAverage)}, peak ${formatRate(plan.load.recentPeak)}`}
        />
      </Figures>
      <Card title="Before and after" actions={moving.length > 0 && <Legend keys={['faint']} />}>
        <div className="halves">
          <figure>
            <figcaption>Before</figcaption>
            <SlotGrid label="Slot owners before" table={before} lit={moving} />
          </figure>
          <figure>
            <figcaption>After</figcaption>
            <SlotGrid label="Slot owners after" table={after} lit={moving} />
          </figure>
        </div>
        <Holdings plan={plan} />
      </Card>
      <Checks checks={plan.checks} />
      <Movers plan={plan} canChange={isAdmin && !stale} />
      {plan.moves.length > 0 && <Moves plan={plan} />}
      {plan.biggestKeys.length > 0 && (
        <Card title="Biggest keys that move">
          <BigKeys keys={plan.biggestKeys} pageSize={5} />
        </Card>
      )}
      {isAdmin && plan.startable && !stale && !cluster.activeMigration && <Start plan={plan} />}
    </Page>
  );
}
