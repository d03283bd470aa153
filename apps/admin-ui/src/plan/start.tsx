import type { Plan, StartMigration } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { useNavigate } from '@tanstack/react-router';
import { Play } from 'lucide-react';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { RateField, rateOf } from '../migration/rate-field.tsx';
import { Confirm } from '../ui/confirm.tsx';
import { Field, Form, Select, Submit, textOf } from '../ui/form.tsx';
import { Failure } from '../ui/states.tsx';
import { CheckTally } from './checks.tsx';
import { risksOf } from './risks.ts';
import { discardDraftOf } from './use-preview.tsx';

function requestOf(plan: Plan, form: FormData): StartMigration {
  const from = textOf(form, 'from');
  return {
    planId: plan.id,
    maxBytesPerSecond: rateOf(form),
    verify: textOf(form, 'verify') as StartMigration['verify'],
    window: from ? { from: new Date(from).toISOString() } : undefined,
  };
}

/** The bar that starts a plan, which stays in view while the preview scrolls. */
export function Start({ plan }: { plan: Plan }) {
  const { name, cluster } = useCluster();
  const navigate = useNavigate();
  const [unconfirmed, setUnconfirmed] = useState<StartMigration>();
  const risks = risksOf(plan, cluster.strategy.type);
  const starting = useMutation({
    mutationFn: (body: StartMigration) => api.startMigration({ name, body }),
    // Navigate here and not in `mutate`, since the migration's first map may unmount this bar before the answer comes.
    onSuccess: ({ id }) => {
      discardDraftOf(plan.id);
      void cache.invalidateQueries(queries.clusters());
      return navigate({ to: '/clusters/$name/migrations/$id', params: { name, id } });
    },
  });
  const proceed = risks.length > 0 ? setUnconfirmed : starting.mutate;

  return (
    <Form className="card start" onSubmit={(form) => proceed(requestOf(plan, form))}>
      <Failure error={starting.error} />
      <div className="inline-fields">
        <RateField />
        <Select label="Compare values" name="verify">
          <option value="sample">A sample</option>
          <option value="full">All of them</option>
        </Select>
        <Field label="Not before" name="from" type="datetime-local" />
        <div className="row go">
          <CheckTally checks={plan.checks} />
          <Submit inactive={starting.isPending}>
            <Play /> Start migration
          </Submit>
        </div>
      </div>
      {unconfirmed && (
        <Confirm
          title={`${plan.summary}?`}
          verb="Start migration"
          onConfirm={() => starting.mutate(unconfirmed)}
          onClose={() => setUnconfirmed(undefined)}
        >
          <ul className="bullets">
            {risks.map((risk, i) => (
              <li key={i}>{risk}</li>
            ))}
          </ul>
          <p className="muted">
            You can pause or abort at any time.{!plan.keyMapping && ' Slots that have moved by then stay moved.'}
          </p>
        </Confirm>
      )}
    </Form>
  );
}
