import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { ConfirmedAction } from '../ui/confirmed-action.tsx';

/** Makes a server a node's primary although others may have writes that it lacks. */
export function Promote({ id, to }: { id: string; to: string }) {
  const { name } = useCluster();
  const shown = to.replace('redis://', '');
  const run = async () => void (await api.promote({ name, id, body: { to, acceptLoss: true } }));
  return (
    <ConfirmedAction verb={`Promote ${shown}`} className="destructive" phrase={id} run={run}>
      <p>
        {shown} serves {id} with the keys that it has now. The node's other servers become copies of it, so the writes
        that only they have are given up for good.
      </p>
    </ConfirmedAction>
  );
}
