import { type NodeView, troubleOf } from '@slotwise/protocol';
import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatBytes, formatCount, formatMs, formatRate, formatShare, maxOf } from '../ui/format.ts';
import { Meter, NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Badge } from '../ui/states.tsx';
import { ChangeAddress } from './node-actions.tsx';

const isDown = (node: NodeView) => Number(node.status === 'down');

function Identity({ node }: { node: NodeView }) {
  const { id, address, zone, weight, stats } = node;
  const error = troubleOf(node);
  const facts = [address.replace('redis://', ''), zone, weight !== 1 && `weight ${weight}`];
  return (
    <>
      <NodeName id={id} />
      <p className="hint indented" title={stats && `Version ${stats.version}`}>
        {facts.filter(Boolean).join(' · ')}
      </p>
      {error && <p className="hint indented problem">{error}</p>}
    </>
  );
}

function memoryCell(used: number, { stats }: NodeView) {
  return (
    <>
      {formatBytes(used)}
      {!!stats?.maxMemory && <p className="hint">{formatShare(used / stats.maxMemory)} of its limit</p>}
    </>
  );
}

export function Nodes() {
  const { name, cluster } = useCluster();
  const isAdmin = useIsAdmin();
  const mostSlots = maxOf(cluster.nodes, (node) => node.slots);
  const slotsCell = (slots: number, { id }: NodeView) => (
    <Meter part={slots / mostSlots} node={id}>
      {formatCount(slots)}
    </Meter>
  );
  const changeCell = ({ id }: NodeView) => (
    <div className="row-actions">
      <ChangeAddress id={id} label="Address" className="quiet" />
      <Link
        to="/clusters/$name/plans"
        params={{ name }}
        search={{ change: 'drain', node: id }}
        aria-label={`Drain ${id}`}
      >
        Drain
      </Link>
    </div>
  );
  return (
    <Card title="Nodes">
      <DataTable<NodeView>
        label="Nodes"
        rows={cluster.nodes.toSorted((a, b) => isDown(b) - isDown(a) || a.ordinal - b.ordinal)}
        rowKey={(node) => node.id}
        filterBy={({ id, address, zone = '', status }) => `${id} ${address} ${zone} ${status}`}
        columns={[
          { title: 'Node', sort: (node) => node.id, cell: (node) => <Identity node={node} /> },
          { title: 'Status', sort: (node) => node.status, cell: (node) => <Badge word={node.status} /> },
          numberColumn('Slots', (node) => node.slots, slotsCell),
          numberColumn('Keys', (node) => node.stats?.keys),
          numberColumn('Memory', (node) => node.stats?.usedMemory, memoryCell),
          numberColumn('Commands', (node) => node.stats?.opsPerSecond, formatRate),
          numberColumn('Latency', (node) => node.stats?.latencyMs, formatMs),
          numberColumn('Replicas', (node) => node.stats?.replicas),
          isAdmin && { title: 'Actions', kind: 'actions', cell: changeCell },
        ]}
      />
    </Card>
  );
}
