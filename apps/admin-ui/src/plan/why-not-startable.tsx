import { changesNothing, type Plan } from '@slotwise/protocol';
import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { plural } from '../ui/format.ts';
import { Notice } from '../ui/states.tsx';
import { AcceptChecks } from './accept-checks.tsx';
import { PreviewButton } from './use-preview.tsx';

export const canStart = ({ startable, stale, migration }: Plan) =>
  startable && !stale && migration?.state !== 'completed';

/** Says why a plan cannot be started, and what to do next. Shows nothing for one that can. */
export function WhyNotStartable({ plan }: { plan: Plan }) {
  const { name, cluster } = useCluster();
  const isAdmin = useIsAdmin();
  const { migration } = plan;
  const planAgain = <PreviewButton change={{ replan: plan.id }}>Plan again</PreviewButton>;
  if (canStart(plan) || (migration && migration.id === cluster.activeMigration)) return null;
  if (migration) {
    const report = (
      <Link to="/clusters/$name/migrations/$id" params={{ name, id: migration.id }} className="button">
        See the migration
      </Link>
    );
    return (
      <Notice tone={migration.state === 'completed' ? 'good' : 'warn'} action={report}>
        {migration.state === 'completed'
          ? 'This plan has been carried out.'
          : `This plan was started, and its migration is ${migration.state}.`}
      </Notice>
    );
  }
  if (plan.stale) {
    return (
      <Notice tone="warn" action={!cluster.activeMigration && planAgain}>
        The cluster has changed since this plan was made, so it can no longer be started.
      </Notice>
    );
  }
  if (changesNothing(plan)) return <Notice tone="plain">The cluster is already as this plan asks.</Notice>;
  const actions = isAdmin && (
    <div className="row">
      <AcceptChecks plan={plan} />
      {planAgain}
    </div>
  );
  const [first, ...others] = plan.checks.filter((check) => check.verdict === 'fail');
  return (
    <Notice tone="bad" action={actions}>
      This plan cannot be started. {first?.message}{' '}
      {first?.name === 'cross-slot' && (
        <>
          (or open{' '}
          <Link to="/clusters/$name/groups" params={{ name }}>
            the trial
          </Link>
          ).{' '}
        </>
      )}
      {others.length > 0 && <strong>{plural(others.length, 'more check')} failed below.</strong>}
    </Notice>
  );
}
