import { describeFailedCleanUp, hasEnded, type Migration } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { Link, useParams } from '@tanstack/react-router';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { MappingChange } from '../plan/mapping-change.tsx';
import { capitalise, formatTime, withLocalTimes } from '../ui/format.ts';
import { NodeColours } from '../ui/node.tsx';
import { Card, Page, PendingPage } from '../ui/page.tsx';
import { Badge, Loaded, Notice } from '../ui/states.tsx';
import { Controls } from './controls.tsx';
import { MovingSlots } from './moving-slots.tsx';
import { Progress, Sources } from './progress.tsx';
import { NextSteps, Report, Stopped } from './report.tsx';

export function MigrationScreen() {
  const { name, id } = useParams({ from: '/clusters/$name/migrations/$id' });
  const query = useQuery(queries.migration(name, id));
  if (query.error || !query.data) return <PendingPage title="Migration" query={query} />;
  return <MigrationView name={name} migration={query.data} />;
}

function MigrationView({ name, migration }: { name: string; migration: Migration }) {
  const { state, reason, report, planId, keyMapping } = migration;
  const plan = useQuery(queries.plan(name, planId));
  const isAdmin = useIsAdmin();
  const ended = hasEnded(migration);
  const badge = (
    <span role="status" aria-label="State">
      <Badge word={state} />
    </span>
  );
  const about = (
    <>
      Started by {migration.startedBy} on {formatTime(migration.startedAt ?? migration.createdAt)}.{' '}
      <Link to="/clusters/$name/plans/$id" params={{ name, id: planId }}>
        See its plan
      </Link>
    </>
  );
  const actions = isAdmin && (ended ? <NextSteps migration={migration} /> : <Controls migration={migration} />);

  return (
    <NodeColours nodes={plan.data?.nodes ?? []}>
      <Page title={migration.summary} {...{ badge, about, actions }}>
        {reason && <Notice tone={state === 'failed' ? 'bad' : 'warn'}>{capitalise(withLocalTimes(reason))}</Notice>}
        {describeFailedCleanUp(migration).map((text) => (
          <Notice key={text} tone="warn">
            {text}
          </Notice>
        ))}
        <Stopped migration={migration} />
        {report ? <Report report={report} movesSlots={!keyMapping} /> : <Progress migration={migration} />}
        {keyMapping ? (
          <MappingChange
            changes={keyMapping.changes}
            about={
              keyMapping.version ? `It took effect in map version ${keyMapping.version}.` : 'It has not taken effect.'
            }
          />
        ) : (
          <Card title="Slots" about={ended && state !== 'completed' && 'As they are owned now.'}>
            <Loaded query={plan}>{(plan) => <MovingSlots plan={plan} migration={migration} />}</Loaded>
          </Card>
        )}
        {!ended && migration.sources.length > 0 && <Sources sources={migration.sources} />}
      </Page>
    </NodeColours>
  );
}
