import { groupSlots } from '@slotwise/placement';
import { isSplit } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { ActiveMigration } from '../migration/active-migration.tsx';
import { DataTable } from '../ui/data-table.tsx';
import { Draft } from '../ui/draft.tsx';
import { Button } from '../ui/form.tsx';
import { NodeName } from '../ui/node.tsx';
import { Card, Page } from '../ui/page.tsx';
import { Badge, Failure, Loaded } from '../ui/states.tsx';
import { DatabasesCard } from './databases.tsx';
import { EditButton, PatternForm, Patterns, usePatternDraft } from './patterns.tsx';
import { TrialCard } from './trial.tsx';
import { useMappingChange } from './use-mapping-change.ts';

export function Groups() {
  const { name, cluster } = useCluster();
  const trial = <Loaded query={useQuery(queries.trial(name))}>{(view) => <TrialCard trial={view} />}</Loaded>;
  return (
    <Page
      title="Key mapping"
      badge={cluster.trial && <Badge word="in a trial" tone="info" />}
      about="Which keys share a slot under their present names, so that scripts and transactions can use them together."
    >
      <ActiveMigration />
      {!isSplit(cluster) && trial}
      <Draft name="database">
        <DatabasesCard />
      </Draft>
      <Draft name="key group">
        <GroupsCard />
      </Draft>
      {isSplit(cluster) && trial}
    </Page>
  );
}

function GroupsCard() {
  const { cluster, table } = useCluster();
  const change = useMappingChange();
  const draft = usePatternDraft();
  const mayChange = useIsAdmin() && !cluster.activeMigration;
  const { groups = {} } = cluster.keyMapping;
  const rows = [...groupSlots(cluster.keyMapping)].map(([group, slot]) => ({ group, slot }));
  const remove = (group: string) =>
    change.mutate({ groups: Object.fromEntries(Object.entries(groups).filter(([each]) => each !== group)) });
  const save = (patterns: string[]) =>
    change.mutate({ groups: { ...groups, [draft.name.trim()]: patterns } }, { onSuccess: draft.clear });

  return (
    <Card title="Groups" about="A group gives its keys a slot of their own, in every database that is not whole.">
      {rows.length === 0 ? (
        <p className="muted">This cluster has no key groups.</p>
      ) : (
        <DataTable
          label="Key groups"
          rows={rows}
          rowKey={({ group }) => group}
          columns={[
            { title: 'Group', cell: ({ group }) => <strong>{group}</strong> },
            { title: 'Patterns', kind: 'prose', cell: ({ group }) => <Patterns patterns={groups[group]!} /> },
            { title: 'Slot', kind: 'number', cell: ({ slot }) => slot },
            { title: 'Node', cell: ({ slot }) => <NodeName id={table[slot]!} /> },
            mayChange && {
              title: 'Actions',
              kind: 'actions',
              cell: ({ group }) => (
                <div className="row-actions">
                  <Button
                    className="quiet"
                    aria-label={`Remove ${group}`}
                    inactive={change.isPending}
                    onClick={() => remove(group)}
                  >
                    Remove
                  </Button>
                  <EditButton what={group} onClick={() => draft.edit(group, groups[group]!)} />
                </div>
              ),
            },
          ]}
        />
      )}
      {mayChange && (
        <PatternForm
          draft={draft}
          name={{ label: 'Group name', hint: 'A group of this name is replaced.' }}
          patterns={{ label: 'Patterns', hint: 'One a line, as for KEYS, such as bull:*', required: true }}
          verb={change.takesPlan() ? 'Preview group' : 'Save group'}
          isPending={change.isPending}
          onSubmit={save}
        />
      )}
      <Failure error={change.error} />
    </Card>
  );
}
