import { useNavigate, useSearch } from '@tanstack/react-router';
import { useEffect } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { ActiveMigration } from '../migration/active-migration.tsx';
import { Draft, useDraft } from '../ui/draft.tsx';
import { Choices, optionOrFirst, Form, Submit } from '../ui/form.tsx';
import { AdminPage, Card } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';
import { CHANGES } from './change-kinds.tsx';
import { usePreview } from './use-preview.tsx';

type Kind = keyof typeof CHANGES;

export function PlanForm() {
  return (
    <Draft name="plan">
      <KindOfChange />
    </Draft>
  );
}

function KindOfChange() {
  const asked = useSearch({ from: '/clusters/$name/plans' });
  const draft = useDraft()!;
  // A URL that names no kind, such as the sidebar's, opens the form that was open last.
  const search = asked.change ? asked : ((draft.get('search') as typeof asked | undefined) ?? asked);
  useEffect(() => void draft.set('search', search), [draft, search]);
  const navigate = useNavigate({ from: '/clusters/$name/plans' });
  const kind = optionOrFirst<Kind>(CHANGES, search.change);
  return (
    <AdminPage title="Plan a change" about="You see what it would do before anything moves.">
      <ActiveMigration />
      <Choices
        label="Kind of change"
        name="change"
        choices={CHANGES}
        value={kind}
        onChange={(change) => void navigate({ search: { ...search, change }, replace: true, resetScroll: false })}
      />
      <Draft name={`plan ${kind} ${search.node}`}>
        <Details kind={kind} node={search.node} />
      </Draft>
    </AdminPage>
  );
}

function Details({ kind, node }: { kind: Kind; node?: string }) {
  const { cluster } = useCluster();
  const preview = usePreview();
  const { title, Fields, read } = CHANGES[kind];
  return (
    <Card title={title}>
      <Form onSubmit={(form) => preview.mutate(read(form, cluster))}>
        <Fields cluster={cluster} node={node} />
        <Failure error={preview.error} />
        <div className="row">
          <Submit inactive={preview.isPending}>Preview</Submit>
        </div>
      </Form>
    </Card>
  );
}
