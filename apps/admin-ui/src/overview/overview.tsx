import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { describeCluster } from '../clusters/describe.ts';
import { DatabaseTable } from '../groups/databases.tsx';
import { TrialOffer } from '../groups/trial.tsx';
import { ActiveMigration } from '../migration/active-migration.tsx';
import { PreviewButton } from '../plan/use-preview.tsx';
import { Draft } from '../ui/draft.tsx';
import { Card, Page } from '../ui/page.tsx';
import { Badge, Notice } from '../ui/states.tsx';
import { DeleteCluster } from './delete-cluster.tsx';
import { Findings } from './findings.tsx';
import { ForgetSpare } from './node-actions.tsx';
import { Nodes } from './nodes.tsx';
import { Replicas } from './replicas.tsx';
import { Seal } from './seal.tsx';
import { Trends } from './trends.tsx';

export function Overview() {
  const { name, cluster, map } = useCluster();
  const isAdmin = useIsAdmin();
  const plan = isAdmin && (
    <Link to="/clusters/$name/plans" params={{ name }} className="button">
      Plan a change
    </Link>
  );
  const [spare, ...moreSpares] = cluster.spares;
  return (
    <Page
      title={name}
      badge={<Badge word={cluster.health} />}
      about={`${describeCluster(cluster)} · map version ${map.version}`}
      actions={plan}
    >
      <ActiveMigration />
      <TrialOffer />
      {spare && !cluster.activeMigration && (
        <Notice
          tone="plain"
          action={
            isAdmin && (
              <div className="row end">
                <ForgetSpare id={spare.id} />
                <PreviewButton change={{ addSpares: [spare.id] }} className="primary">
                  Preview adding {spare.id}
                </PreviewButton>
              </div>
            )
          }
        >
          <strong>{spare.id} is standing by</strong> at {spare.address}
          {moreSpares.length > 0 && `, with ${moreSpares.length} more`}. It can take its share under live traffic.
        </Notice>
      )}
      {cluster.notes.map((note) => (
        <Notice key={note} tone="plain">
          {note}
        </Notice>
      ))}
      <Trends />
      <Findings />
      <Nodes />
      {cluster.keyMapping.spread && (
        <Card
          title="Databases"
          actions={
            <Link to="/clusters/$name/groups" params={{ name }} className="button">
              Open the key mapping
            </Link>
          }
        >
          <DatabaseTable />
        </Card>
      )}
      <Draft name="new replica">
        <Replicas />
      </Draft>
      <Draft name="trusted users">
        <Seal />
      </Draft>
      {isAdmin && <DeleteCluster />}
    </Page>
  );
}
