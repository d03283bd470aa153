import { SLOT_COUNT } from '@slotwise/placement';
import { describeRemap, type Plan, SEAL_NOTICE } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { useParams } from '@tanstack/react-router';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { Legend } from '../grid/legend.tsx';
import { tablesOfPlan } from '../grid/plan-tables.ts';
import { SlotGrid } from '../grid/slot-grid.tsx';
import { MovedHomes } from '../groups/homes.tsx';
import { BigKeys } from '../hot-keys/big-keys.tsx';
import { ActiveMigration } from '../migration/active-migration.tsx';
import { Draft } from '../ui/draft.tsx';
import { formatBytes, formatCount, formatDuration, formatRate, formatShare, formatTime, plural } from '../ui/format.ts';
import { NodeColours } from '../ui/node.tsx';
import { Card, Figure, Figures, Page, PendingPage } from '../ui/page.tsx';
import { Badge, Notice } from '../ui/states.tsx';
import { Checks } from './checks.tsx';
import { NodesBeforeAndAfter, Moves } from './effect-tables.tsx';
import { MappingChange } from './mapping-change.tsx';
import { Movers } from './movers.tsx';
import { Start } from './start.tsx';
import { canStart, WhyNotStartable } from './why-not-startable.tsx';

export function Preview() {
  const { name, id } = useParams({ from: '/clusters/$name/plans/$id' });
  const query = useQuery(queries.openPlan(name, id));
  if (!query.data) return <PendingPage title="Plan" query={query} />;
  return (
    <NodeColours nodes={query.data.nodes}>
      <PlanView plan={query.data} />
    </NodeColours>
  );
}

function PlanView({ plan }: { plan: Plan }) {
  const { cluster } = useCluster();
  const { keyMapping } = plan;
  const isAdmin = useIsAdmin();
  const { before, after, moving } = useMemo(() => tablesOfPlan(plan), [plan]);

  return (
    <Page
      title={plan.summary}
      badge={<Badge word={plan.migration ? 'plan' : 'preview'} />}
      about={`Planned by ${plan.createdBy} on ${formatTime(plan.createdAt)}, from map version ${plan.baseVersion}.`}
    >
      <ActiveMigration />
      <WhyNotStartable plan={plan} />
      {plan.seals && !cluster.sealed && <Notice tone="info">{SEAL_NOTICE}</Notice>}
      <Figures>
        {!keyMapping && (
          <Figure
            label="Slots to move"
            value={formatCount(plan.slotsMoved)}
            note={`${formatShare(plan.slotsMoved / SLOT_COUNT)} of all`}
          />
        )}
        <Figure
          label="Data to copy"
          value={formatBytes(plan.bytesMoved)}
          note={`about ${plural(plan.keysMoved, 'key')}`}
        />
        <Figure label="Estimated time" value={formatDuration(plan.estimatedSeconds)} note="without a rate limit" />
        <Figure
          label="Load when planned"
          value={formatRate(plan.load.now)}
          note={`lately ${formatRate(plan.load.recentAverage)}, peak ${formatRate(plan.load.recentPeak)}`}
        />
      </Figures>
      {keyMapping && <MappingChange changes={keyMapping.changes} about={describeRemap(keyMapping)} />}
      <Card title="Before and after" actions={moving.length > 0 && <Legend keys={['faint']} />}>
        {!keyMapping && (
          <div className="halves">
            <figure>
              <figcaption>Before</figcaption>
              <SlotGrid label="Slot owners before" table={before} highlighted={moving} />
            </figure>
            <figure>
              <figcaption>After</figcaption>
              <SlotGrid label="Slot owners after" table={after} highlighted={moving} />
            </figure>
          </div>
        )}
        <NodesBeforeAndAfter plan={plan} />
      </Card>
      <Checks checks={plan.checks} />
      <Movers plan={plan} canChange={isAdmin && !plan.stale} />
      {!!plan.homes?.length && <MovedHomes homes={plan.homes} />}
      {plan.moves.length > 0 && <Moves plan={plan} />}
      {plan.biggestKeys.length > 0 && (
        <Card title="Biggest keys that move">
          <BigKeys keys={plan.biggestKeys} pageSize={5} />
        </Card>
      )}
      {isAdmin && canStart(plan) && !cluster.activeMigration && (
        <Draft name={`start ${plan.id}`}>
          <Start plan={plan} />
        </Draft>
      )}
    </Page>
  );
}
