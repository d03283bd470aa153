import type { HotSpots } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { Flame } from 'lucide-react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { HotKeyAdvice } from '../overview/findings.tsx';
import { PreviewButton } from '../plan/use-preview.tsx';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { formatRate, formatShare, maxOf } from '../ui/format.ts';
import { Meter } from '../ui/node.tsx';
import { Card, Page } from '../ui/page.tsx';
import { Empty, Loaded } from '../ui/states.tsx';
import { BigKeys } from './big-keys.tsx';
import { keyColumn, placeColumns } from './columns.tsx';

type Spot = HotSpots['slots'][number];

const PAGE_SIZE = 8;

function spotColumns(spots: Spot[]) {
  const peak = maxOf(spots, (spot) => spot.share);
  const shareCell = (share: number, { node }: Spot) => (
    <Meter part={share / peak} node={node}>
      {formatShare(share)}
    </Meter>
  );
  return [
    ...placeColumns,
    numberColumn<Spot>('Calls', (spot) => spot.callsPerSecond, formatRate),
    numberColumn<Spot>('Share', (spot) => spot.share, shareCell),
  ];
}

export function HotKeys() {
  const { name } = useCluster();
  const hot = useQuery(queries.hotSpots(name));
  const load = useQuery(queries.slotLoad(name));
  const balance = <PreviewButton change={{ balanceBy: 'traffic' }}>Preview balancing by traffic</PreviewButton>;
  return (
    <Page
      title="Hot keys"
      about="Where the traffic goes, estimated from the calls that each SDK samples."
      actions={!!hot.data?.slots.length && balance}
    >
      <HotKeyAdvice />
      <Loaded query={hot}>{(spots) => <Busiest {...spots} />}</Loaded>
      <Card title="Biggest keys" about="The largest among the keys sampled on each node.">
        <Loaded query={load}>{({ biggestKeys }) => <BigKeys keys={biggestKeys} pageSize={PAGE_SIZE} />}</Loaded>
      </Card>
    </Page>
  );
}

function Busiest({ keys, slots }: HotSpots) {
  if (keys.length + slots.length === 0) {
    return (
      <Empty icon={Flame} title="No traffic reported">
        <p>The busiest keys and slots appear a few seconds after a service starts calling through the SDK.</p>
      </Empty>
    );
  }
  return (
    <div className="wide-narrow">
      <Card title="Busiest keys">
        {keys.length === 0 ? (
          <p className="muted">No single key stands out.</p>
        ) : (
          <DataTable
            label="Busiest keys"
            rows={keys}
            rowKey={(spot) => `${spot.db} ${spot.slot} ${spot.key}`}
            pageSize={PAGE_SIZE}
            columns={[keyColumn, ...spotColumns(keys)]}
          />
        )}
      </Card>
      <Card title="Busiest slots">
        <DataTable
          label="Busiest slots"
          rows={slots}
          rowKey={(spot) => spot.slot}
          pageSize={PAGE_SIZE}
          columns={spotColumns(slots)}
        />
      </Card>
    </div>
  );
}
