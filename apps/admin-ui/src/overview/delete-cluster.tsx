import { useNavigate } from '@tanstack/react-router';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { downIn } from '../clusters/describe.ts';
import { ConfirmedAction } from '../ui/confirmed-action.tsx';
import { formatList } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';

export function DeleteCluster() {
  const { name, cluster } = useCluster();
  const navigate = useNavigate();
  const [foundUnreachable, setFoundUnreachable] = useState(false);
  const down = downIn(cluster);
  const skips = down.length > 0 || foundUnreachable;
  const run = async () => {
    await api.deleteCluster({ name, query: { unreachable: skips ? 'skip' : undefined } });
    await navigate({ to: '/' });
    cache.removeQueries(queries.cluster(name));
  };
  const action = (
    <ConfirmedAction
      verb="Delete cluster"
      className="destructive"
      phrase={name}
      run={run}
      onRefused={({ message }) => setFoundUnreachable(message.includes('unreachable=skip'))}
      onClose={() => setFoundUnreachable(false)}
    >
      <p>
        Every client of {name} is cut off, and its history and client tokens are deleted. Your keys stay on the servers.
      </p>
      <p>
        If you saved a server's users while it was in the cluster, and it has restarted since, save them again
        afterwards.
      </p>
      {down.length > 0 && (
        <p>Slotwise's users and reserved keys stay on {formatList(down)}, which cannot be reached.</p>
      )}
    </ConfirmedAction>
  );
  return (
    <Card title="Delete this cluster" about="Slotwise forgets it. The keys stay on its servers." actions={action} />
  );
}
