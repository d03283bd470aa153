import { keyText, type Trial } from '@slotwise/protocol';
import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { type Column, DataTable, numberColumn } from '../ui/data-table.tsx';
import { Button } from '../ui/form.tsx';
import { formatList, formatShare, plural } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Badge, Failure, Notice } from '../ui/states.tsx';
import { useGroupChange } from './use-group-change.ts';

type Command = Trial['commands'][number];

const OUTLOOKS = {
  covered: { word: 'works', tone: 'good' },
  'needs-group': { word: 'needs a group', tone: 'warn' },
  unfixable: { word: 'no group can fix', tone: 'bad' },
} as const;

const COLUMNS: Column<Command>[] = [
  { title: 'Command', sort: ({ command }) => command, cell: ({ command }) => <strong>{command}</strong> },
  { title: 'Keys', kind: 'prose', cell: ({ keys }) => <code>{formatList(keys.map(keyText))}</code> },
  numberColumn('Calls', ({ calls }) => calls),
  { title: 'After a split', sort: ({ status }) => status, cell: ({ status }) => <Badge {...OUTLOOKS[status]} /> },
  { title: 'Group', cell: ({ group }) => group ?? '–' },
];

export function TrialCard({ trial: { commands, suggestedGroups, groupShares } }: { trial: Trial }) {
  const { trial: isActive } = useCluster().cluster;
  const groupChange = useGroupChange();
  const mayChange = useIsAdmin() && groupChange.isPossible;
  const countOf = (wanted: Command['status']) => commands.filter(({ status }) => status === wanted).length;
  const toggle = mayChange && (
    <Button inactive={groupChange.isPending} onClick={() => groupChange.mutate({ trial: !isActive })}>
      {isActive ? 'End the trial' : 'Begin a trial'}
    </Button>
  );
  const take = mayChange && (
    <Button
      className="primary"
      inactive={groupChange.isPending}
      onClick={() => groupChange.mutate({ groups: suggestedGroups })}
    >
      Take these groups
    </Button>
  );

  return (
    <Card
      title="Trial"
      about="While one node owns every slot, a trial lets commands over several slots run, and records the shapes of their keys."
      actions={toggle}
    >
      <Failure error={groupChange.error} />
      {countOf('needs-group') > 0 && (
        <Notice tone="warn" action={take}>
          <strong>These groups would cover {plural(countOf('needs-group'), 'command')}.</strong> No key moves or is
          renamed.
          {Object.entries(suggestedGroups).map(([group, patterns]) => (
            <p key={group}>
              {group}: <code>{patterns.map(keyText).join(' ')}</code>
              {Object.hasOwn(groupShares, group) && `, ${formatShare(groupShares[group]!)} of all keys`}
            </p>
          ))}
        </Notice>
      )}
      {countOf('unfixable') > 0 && (
        <Notice tone="warn">
          <strong>No sensible group can fix {plural(countOf('unfixable'), 'command')},</strong> since it would put all
          keys of those shapes on one node. Combine the keys in the application, or give those that belong together one
          hash tag.
        </Notice>
      )}
      {commands.length === 0 ? (
        <p className="muted">No command with several keys was recorded in the last 7 days.</p>
      ) : (
        <DataTable
          label="Commands with several keys"
          rows={commands.map((command, index) => ({ ...command, index }))}
          rowKey={({ index }) => index}
          filterBy={({ command, keys }) => `${command} ${keys.join(' ')}`}
          columns={COLUMNS}
        />
      )}
    </Card>
  );
}

/** Offers a trial on the overview of a cluster that is one server with keys, or says that one is under way. */
export function TrialOffer() {
  const { name, cluster } = useCluster();
  const groupChange = useGroupChange();
  const isAdmin = useIsAdmin();
  if (cluster.trial) {
    const findings = (
      <Link to="/clusters/$name/groups" params={{ name }} className="button">
        See what it found
      </Link>
    );
    return (
      <Notice tone="info" action={findings}>
        <strong>This cluster is in a trial.</strong> Commands over several slots run until its first split.
      </Notice>
    );
  }
  if (!isAdmin || cluster.nodes.length > 1 || !cluster.nodes[0]?.stats?.keys || cluster.keyMapping.groups) return null;
  const begin = (
    <Button inactive={groupChange.isPending} onClick={() => groupChange.mutate({ trial: true })}>
      Begin a trial
    </Button>
  );
  return (
    <>
      <Notice tone="plain" action={begin}>
        <strong>Find out what a split would break.</strong> Queues, scripts and transactions on keys without a common
        hash tag fail with cross-slot. In a trial they run, and Slotwise proposes key groups for them.
      </Notice>
      <Failure error={groupChange.error} />
    </>
  );
}
