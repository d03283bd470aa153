import { groupSlots } from '@slotwise/placement';
import { keyText } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { DataTable } from '../ui/data-table.tsx';
import { Draft } from '../ui/draft.tsx';
import { Button, Field, Form, TextArea, Submit, textOf } from '../ui/form.tsx';
import { NodeName } from '../ui/node.tsx';
import { Card, Page } from '../ui/page.tsx';
import { Badge, Failure, Loaded } from '../ui/states.tsx';
import { TrialCard } from './trial.tsx';
import { useGroupChange } from './use-group-change.ts';

export function Groups() {
  const { name, cluster } = useCluster();
  const trial = useQuery(queries.trial(name));
  return (
    <Page
      title="Key groups"
      badge={cluster.trial && <Badge word="in a trial" tone="info" />}
      about="A group keeps keys in one slot under their present names, so that scripts and transactions can use them together."
    >
      <Loaded query={trial}>{(view) => <TrialCard trial={view} />}</Loaded>
      <Draft name="key group">
        <GroupsCard />
      </Draft>
    </Page>
  );
}

function GroupsCard() {
  const { cluster, table } = useCluster();
  const groupChange = useGroupChange();
  const mayChange = useIsAdmin() && groupChange.isPossible;
  const { groups = {} } = cluster.keyMapping;
  const rows = [...groupSlots(cluster.keyMapping)].map(([group, slot]) => ({ group, slot }));
  const remove = (group: string) =>
    groupChange.mutate({ groups: Object.fromEntries(Object.entries(groups).filter(([each]) => each !== group)) });
  const save = (form: FormData, clear: () => void) => {
    const patterns = textOf(form, 'patterns').split('\n');
    groupChange.mutate(
      { groups: { ...groups, [textOf(form, 'group')]: patterns.filter((pattern) => pattern.trim()) } },
      { onSuccess: clear },
    );
  };

  return (
    <Card title="Groups" about="They can change while one node owns every slot and no migration is unfinished.">
      {rows.length === 0 ? (
        <p className="muted">This cluster has no key groups.</p>
      ) : (
        <DataTable
          label="Key groups"
          rows={rows}
          rowKey={({ group }) => group}
          columns={[
            { title: 'Group', cell: ({ group }) => <strong>{group}</strong> },
            {
              title: 'Patterns',
              kind: 'prose',
              cell: ({ group }) => <code>{groups[group]!.map(keyText).join(' ')}</code>,
            },
            { title: 'Slot', kind: 'number', cell: ({ slot }) => slot },
            { title: 'Node', cell: ({ slot }) => <NodeName id={table[slot]!} /> },
            mayChange && {
              title: 'Actions',
              kind: 'actions',
              cell: ({ group }) => (
                <Button aria-label={`Remove ${group}`} inactive={groupChange.isPending} onClick={() => remove(group)}>
                  Remove
                </Button>
              ),
            },
          ]}
        />
      )}
      {mayChange && (
        <Form onSubmit={save}>
          <Field label="Group name" hint="A group of this name is replaced." name="group" required />
          <TextArea label="Patterns" hint="One a line, as for KEYS, such as bull:*" name="patterns" rows={2} required />
          <div className="row end">
            <Submit inactive={groupChange.isPending}>Save group</Submit>
          </div>
        </Form>
      )}
      <Failure error={groupChange.error} />
    </Card>
  );
}
