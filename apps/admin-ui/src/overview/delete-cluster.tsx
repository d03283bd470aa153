import { useNavigate } from '@tanstack/react-router';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api, needsField } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { ConfirmedAction } from '../ui/confirmed-action.tsx';
import { Card } from '../ui/page.tsx';

export function DeleteCluster() {
  const { name } = useCluster();
  const navigate = useNavigate();
  // The first try skips no server, so that the coordinator says which would stay sealed and how to open them.
  const [skips, setSkips] = useState(false);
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
      onRefused={(error) => setSkips(needsField(error, 'unreachable'))}
      onClose={() => setSkips(false)}
    >
      <p>
        Every client of {name} is cut off, and its history and client tokens are deleted. Your keys stay on the servers.
      </p>
      <p>
        If you saved a server's users while it was in the cluster, and it has restarted since, save them again
        afterwards.
      </p>
    </ConfirmedAction>
  );
  return (
    <Card title="Delete this cluster" about="Slotwise forgets it. The keys stay on its servers." actions={action} />
  );
}
