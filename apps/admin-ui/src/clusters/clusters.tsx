import { type ClusterView, measured } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { Link } from '@tanstack/react-router';
import { Boxes, Plus } from 'lucide-react';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { formatBytes, formatCompact, formatList, plural, sumOf } from '../ui/format.ts';
import { Figure, Page } from '../ui/page.tsx';
import { css, nodeColour } from '../ui/palette.ts';
import { Badge, Empty, Loaded } from '../ui/states.tsx';
import { Coordinators } from './coordinators.tsx';
import { describeCluster, downIn } from './describe.ts';

export function Clusters() {
  const query = useQuery(queries.clusters());
  const isAdmin = useIsAdmin();
  const actions = isAdmin && (
    <>
      <Link to="/new" search={{ from: 'running' }} className="button">
        Adopt a running Redis
      </Link>
      <Link to="/new" className="button primary">
        <Plus /> Create a cluster
      </Link>
    </>
  );
  return (
    <Page
      title="Clusters"
      about="Each shares 16,384 slots among its Redis servers."
      actions={!!query.data?.length && actions}
    >
      <Loaded query={query}>
        {(clusters) =>
          clusters.length > 0 ? (
            <div className="tiles">
              {clusters.map((cluster) => (
                <Tile key={cluster.id} cluster={cluster} />
              ))}
            </div>
          ) : (
            <Empty icon={Boxes} title="No clusters yet">
              <p>
                A cluster is a set of ordinary Redis or Valkey servers that share your keys. It can start from empty
                servers, or from one that is in use today, whose keys stay where they are.
              </p>
              {isAdmin ? <div className="row">{actions}</div> : <p>An administrator can make the first one.</p>}
            </Empty>
          )
        }
      </Loaded>
      <Coordinators />
    </Page>
  );
}

function Tile({ cluster }: { cluster: ClusterView }) {
  const { name, nodes } = cluster;
  const total = (figure: 'keys' | 'usedMemory' | 'opsPerSecond', format: (value: number) => string) =>
    measured(nodes, figure, (values) => sumOf(values, Number), format);
  const down = downIn(cluster);
  return (
    <article className="card tile">
      <div className="heading">
        <div>
          <h2>
            <Link to="/clusters/$name" params={{ name }}>
              {name}
            </Link>
          </h2>
          <p className="hint">{describeCluster(cluster)}</p>
        </div>
        <div className="row">
          {cluster.activeMigration && <Badge word="migrating" tone="info" />}
          <Badge word={cluster.health} />
        </div>
      </div>
      <div className={`shares ${nodes.length > 24 ? 'dense' : ''}`} aria-hidden>
        {nodes.map(
          ({ id, slots, ordinal }) =>
            slots > 0 && <span key={id} style={{ flexGrow: slots, background: css(nodeColour(ordinal)) }} />,
        )}
      </div>
      <dl className="facts">
        <Figure label="Keys" value={total('keys', formatCompact)} />
        <Figure label="Memory" value={total('usedMemory', formatBytes)} />
        <Figure label="Commands" value={total('opsPerSecond', (rate) => `${formatCompact(rate)}/s`)} />
      </dl>
      {down.length > 0 && (
        <p className="problem">
          {plural(down.length, 'node')} down: {formatList(down)}
        </p>
      )}
    </article>
  );
}
