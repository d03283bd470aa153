import { describeOldClients, describeOutlook, inDatabase, keyText, shareOfGroup, type Trial } from '@slotwise/protocol';
import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { type Column, DataTable, numberColumn } from '../ui/data-table.tsx';
import { Button } from '../ui/form.tsx';
import { formatList, formatShare, plural } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Badge, Failure, Notice } from '../ui/states.tsx';
import { useTrialChange } from './use-trial-change.ts';

type Command = Trial['commands'][number];

const outlookOf = ({ status, suggested }: Command) => {
  if (status === 'covered') return { word: 'works', tone: 'good' } as const;
  return suggested ? ({ word: 'needs the mapping', tone: 'warn' } as const) : ({ word: 'fails', tone: 'bad' } as const);
};

const COLUMNS: Column<Command>[] = [
  { title: 'Command', sort: ({ command }) => command, cell: ({ command }) => <strong>{command}</strong> },
  {
    title: 'Keys',
    kind: 'prose',
    cell: ({ keys, db }) => (
      <>
        <code>{formatList(keys.map(keyText))}</code>
        {inDatabase(db)}
      </>
    ),
  },
  numberColumn('Calls', ({ calls }) => calls),
  { title: 'After a split', sort: ({ status }) => status, cell: (command) => <Badge {...outlookOf(command)} /> },
  { title: 'Kept working by', cell: describeOutlook },
];

function Outlooks({ databases }: { databases: Trial['databases'] }) {
  return databases.map(({ db = 0, spread, share, homeShare }) => (
    <p key={db}>
      Database {db}, with {formatShare(share)} of the data,{' '}
      {spread.length === 0 ? (
        'stays whole.'
      ) : (
        <>
          spreads <code>{spread.map(keyText).join(', ')}</code> and keeps {formatShare(homeShare)} at home.
        </>
      )}
    </p>
  ));
}

export function TrialCard({ trial }: { trial: Trial }) {
  const { commands, suggestedKeyMapping, databases, withSplitTransactions } = trial;
  const { trial: isActive } = useCluster().cluster;
  const change = useTrialChange();
  const mayChange = useIsAdmin() && change.isPossible;
  const failing = commands.filter(({ suggested }) => !suggested).length;
  const isProposing = trial.suggestsChange && (isActive || commands.length > 0);
  const toggle = mayChange && (
    <Button inactive={change.isPending} onClick={() => change.mutate({ trial: !isActive })}>
      {isActive ? 'End the trial' : 'Begin a trial'}
    </Button>
  );
  const take = mayChange && (
    <Button
      className="primary"
      inactive={change.isPending}
      onClick={() => change.mutate({ keyMapping: suggestedKeyMapping })}
    >
      Take this mapping
    </Button>
  );

  return (
    <Card
      title="Trial"
      about="While one node owns every slot, a trial lets commands over several slots run, and records the shapes of their keys."
      actions={toggle}
    >
      <Failure error={change.error} />
      {isProposing && (
        <Notice tone="warn" action={take}>
          <strong>The trial proposes a key mapping.</strong> No key moves or is renamed.
          <Outlooks databases={databases} />
          {Object.entries(suggestedKeyMapping.groups ?? {}).map(([group, patterns]) => (
            <p key={group}>
              Group {group}, with {formatShare(shareOfGroup(databases, group))} of the data:{' '}
              <code>{patterns.map(keyText).join(', ')}</code>
            </p>
          ))}
        </Notice>
      )}
      {isActive && trial.oldClients.length > 0 && <Notice tone="info">{describeOldClients(trial)}</Notice>}
      {withSplitTransactions.length > 0 && (
        <Notice tone="info">
          <strong>Some transactions only batch their commands.</strong> If they need not be atomic, give their clients{' '}
          <code>splitTransactions</code>. The trial would then propose:
          <Outlooks databases={withSplitTransactions} />
        </Notice>
      )}
      {failing > 0 && (
        <Notice tone="warn">
          <strong>No sensible group can fix {plural(failing, 'command')},</strong> since it would put all keys of those
          shapes on one node. Combine the keys in the application, or give those that belong together one hash tag.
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
  const change = useTrialChange();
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
    <Button inactive={change.isPending} onClick={() => change.mutate({ trial: true })}>
      Begin a trial
    </Button>
  );
  return (
    <>
      <Notice tone="plain" action={begin}>
        <strong>Find out what a split would break.</strong> Queues, scripts and transactions on keys without a common
        hash tag fail with cross-slot. In a trial they run, and Slotwise proposes a key mapping for them.
      </Notice>
      <Failure error={change.error} />
    </>
  );
}
