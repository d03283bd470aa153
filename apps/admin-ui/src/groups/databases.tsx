import { databasesOf, homesOf, parseDatabase, spreadOf, spreadPatterns } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { SlotLink } from '../slots/slot-link.tsx';
import { ConfirmedAction } from '../ui/confirmed-action.tsx';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatBytes, formatList } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Badge, Failure, Notice } from '../ui/states.tsx';
import { EditButton, PatternForm, Patterns, usePatternDraft } from './patterns.tsx';
import { useMappingChange } from './use-mapping-change.ts';

function readNumber(text: string): { db?: number; problem?: string } {
  try {
    return text.trim() ? { db: parseDatabase(text) } : {};
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

export function DatabasesCard() {
  const { cluster } = useCluster();
  const { keyMapping } = cluster;
  const change = useMappingChange();
  const draft = usePatternDraft();
  const mayChange = useIsAdmin() && !cluster.activeMigration;
  const { db, problem } = readNumber(draft.name);
  const onlyLists = db === undefined || !spreadPatterns(keyMapping, db);
  const save = (patterns: string[]) => {
    if (db === undefined) return;
    change.mutate({ spread: { ...spreadOf(keyMapping), [db]: patterns }, onlyLists }, { onSuccess: draft.clear });
  };

  return (
    <Card
      title="Databases"
      about="Keys that match a pattern are spread over the slots. The others stay together in one slot, their database's home."
    >
      <DatabaseTable onEdit={mayChange ? draft.edit : undefined} />
      {mayChange && (
        <PatternForm
          draft={draft}
          name={{ label: 'Database number', hint: 'A new one is listed. A listed one gets these patterns.', problem }}
          patterns={{ label: 'Patterns to spread', hint: 'One a line, such as cache:*. With none, it stays whole.' }}
          verb={change.takesPlan(onlyLists) ? 'Preview database' : 'Save database'}
          isPending={change.isPending}
          onSubmit={save}
        />
      )}
      <Failure error={change.error} />
    </Card>
  );
}

/** The listed databases, each with its home. Their sizes follow once the nodes have been sampled. */
export function DatabaseTable({ onEdit }: { onEdit?: (db: string, patterns: string[]) => void }) {
  const { cluster, table } = useCluster();
  const { keyMapping } = cluster;
  const { data: sizes, error } = useQuery(queries.databases(cluster));
  const homes = homesOf(keyMapping);
  const rows = databasesOf(keyMapping).map((db) => ({
    db,
    patterns: spreadPatterns(keyMapping, db)!,
    slot: homes.find((home) => home.db === db)?.slot,
    size: sizes?.items.find((item) => item.db === db),
  }));
  type Row = (typeof rows)[number];
  return (
    <>
      <DataTable<Row>
        label="Databases"
        rows={rows}
        rowKey={({ db }) => db}
        columns={[
          { title: 'Database', sort: ({ db }) => db, cell: ({ db }) => <strong>{db}</strong> },
          {
            title: 'Spreads',
            kind: 'prose',
            cell: ({ patterns }) => (patterns.length > 0 ? <Patterns patterns={patterns} /> : <Badge word="whole" />),
          },
          numberColumn('Keys', ({ size }) => size?.keys),
          numberColumn('Data', ({ size }) => size?.bytes, formatBytes),
          numberColumn('At home', ({ size }) => size?.home?.bytes, formatBytes),
          {
            title: 'Home slot',
            kind: 'number',
            cell: ({ slot }) => (slot === undefined ? '–' : <SlotLink slots={String(slot)} />),
          },
          { title: 'Home node', cell: ({ slot }) => (slot === undefined ? '–' : <NodeName id={table[slot]!} />) },
          onEdit !== undefined && {
            title: 'Actions',
            kind: 'actions',
            cell: ({ db, patterns }) => (
              <div className="row-actions">
                {db > 0 && <Unlist db={db} />}
                <EditButton what={`database ${db}`} onClick={() => onEdit(String(db), patterns)} />
              </div>
            ),
          },
        ]}
      />
      {!!sizes?.unsampled.length && (
        <Notice tone="warn">
          The keys on {formatList(sizes.unsampled)} could not be sampled, and are not counted.
        </Notice>
      )}
      <Failure error={error} />
    </>
  );
}

function Unlist({ db }: { db: number }) {
  const { name, cluster } = useCluster();
  const change = useMappingChange();
  const { [db]: _unlisted, ...spread } = spreadOf(cluster.keyMapping);
  return (
    <ConfirmedAction
      verb={`Unlist database ${db}`}
      label="Unlist"
      className="quiet"
      run={() => change.mutateAsync({ spread, onlyLists: true })}
    >
      <p>
        Clients of {name} can no longer use it. No key is deleted. After a split, only an empty database can be
        unlisted.
      </p>
    </ConfirmedAction>
  );
}
