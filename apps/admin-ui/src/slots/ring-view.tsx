import {
  createRing,
  DEFAULT_VIRTUAL_NODES,
  type RingOptions,
  type RingPoint,
  SLOT_COUNT,
  slotsByOwner,
} from '@slotwise/placement';
import { useMemo, useState } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { clampSlot } from '../grid/geometry.ts';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatCount, formatShare, maxOf, sumOf } from '../ui/format.ts';
import { Meter, NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { KeyFinder } from './key-finder.tsx';
import { CloseUp, RingChart } from './ring-charts.tsx';

/** More would stall the page while the ring is built. */
const MAX_POINTS = 1_000_000;
const POINTS_IN_CLOSE_UP = 20;

function useRingPoints({ virtualNodes, preset }: RingOptions): RingPoint[] {
  // Every poll brings new node objects, and only their names and weights shape the ring.
  const members = JSON.stringify(useCluster().cluster.nodes.map(({ id, weight }) => ({ id, weight })));
  return useMemo(() => {
    const nodes = JSON.parse(members) as { id: string; weight: number }[];
    const count = preset ? 0 : sumOf(nodes, (node) => node.weight) * (virtualNodes ?? DEFAULT_VIRTUAL_NODES);
    return count > MAX_POINTS ? [] : createRing(nodes, { virtualNodes, preset }).points();
  }, [members, virtualNodes, preset]);
}

export function RingView({ options }: { options: RingOptions }) {
  const { cluster, table } = useCluster();
  const points = useRingPoints(options);
  const [centre, setCentre] = useState(SLOT_COUNT / 8);
  const owned = useMemo(() => slotsByOwner(table), [table]);
  const pointsOf = useMemo(() => {
    const counts = new Map<string, number>();
    for (const { node } of points) counts.set(node, (counts.get(node) ?? 0) + 1);
    return counts;
  }, [points]);

  const span = Math.min(
    Math.max(Math.round((POINTS_IN_CLOSE_UP * SLOT_COUNT) / (points.length || Infinity)), 2),
    SLOT_COUNT / 4,
  );
  const start = Math.min(clampSlot(centre - (span >> 1)), SLOT_COUNT - span);
  const totalWeight = sumOf(cluster.nodes, (node) => node.weight);
  const rows = cluster.nodes.map(({ id, weight }) => ({
    id,
    fair: weight / totalWeight,
    share: (owned.get(id)?.length ?? 0) / SLOT_COUNT,
  }));
  const largest = maxOf(rows, (row) => row.share);
  const about =
    points.length > 0
      ? 'The band shows who owns each slot, and the ticks inside it are virtual nodes.'
      : `The band shows who owns each slot. Virtual nodes are drawn only up to ${formatCount(MAX_POINTS)}.`;

  return (
    <>
      <div className="halves">
        <Card title="The ring" about={about}>
          <RingChart {...{ table, points, centre }} onPick={setCentre} />
        </Card>
        <div className="stack">
          <Card
            title={`Slots ${start} to ${start + span - 1}, close up`}
            about="The strategy gives each slot to the next virtual node clockwise, here to its right."
          >
            <CloseUp {...{ table, points, centre, start, span }} />
            <input
              type="range"
              aria-label="Place on the ring"
              aria-valuetext={`Slot ${centre} on ${table[centre]}`}
              max={SLOT_COUNT - 1}
              value={centre}
              onChange={(event) => setCentre(event.target.valueAsNumber)}
            />
          </Card>
          <KeyFinder onFind={(slot) => setCentre(slot ?? centre)} />
        </div>
      </div>
      <Card title="Shares">
        <DataTable<(typeof rows)[number]>
          label="Shares of the ring"
          rows={rows}
          rowKey={(row) => row.id}
          filterBy={(row) => row.id}
          columns={[
            { title: 'Node', sort: (row) => row.id, cell: (row) => <NodeName id={row.id} /> },
            numberColumn('Virtual nodes', (row) => pointsOf.get(row.id)),
            numberColumn('Due by weight', (row) => row.fair, formatShare),
            numberColumn(
              'Share of the slots',
              (row) => row.share,
              (share, { id }) => (
                <Meter part={share / largest} node={id}>
                  {formatShare(share)}
                </Meter>
              ),
            ),
          ]}
        />
      </Card>
    </>
  );
}
