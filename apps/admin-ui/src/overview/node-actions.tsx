import type { ClusterView, DropNode as DropRequest } from '@slotwise/protocol';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api, needsField } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { ConfirmedAction } from '../ui/confirmed-action.tsx';
import { Field, Select } from '../ui/form.tsx';

export function ChangeAddress({ id, label, className }: { id: string; label: string; className?: string }) {
  const { name, cluster } = useCluster();
  const [url, setUrl] = useState('');
  // The coordinator asks for confirmation if an address leads to another server. This is the address that it asked
  // about.
  const [otherServer, setOtherServer] = useState<string>();
  const acceptDataOf = url === otherServer ? id : undefined;
  return (
    <ConfirmedAction
      verb={`Change address of ${id}`}
      {...{ label, className }}
      phrase={acceptDataOf}
      incomplete={!url}
      run={async (accept) => {
        const { checks = [] } = await api.updateNode({ name, id, body: { url, acceptDataOf, accept } });
        return checks.map(({ message }) => message).join(' ');
      }}
      onRefused={(error) => needsField(error, 'acceptDataOf') && setOtherServer(url)}
      onClose={() => {
        setUrl('');
        setOtherServer(undefined);
      }}
    >
      <p>
        It is at {cluster.nodes.find((node) => node.id === id)?.address} now. Give the server's new address or password,
        or the address of a promoted replica or a restored snapshot. No slot moves.
      </p>
      <Field
        label="New address"
        placeholder="redis://:password@host:6379"
        onChange={({ target }) => setUrl(target.value.trim())}
      />
    </ConfirmedAction>
  );
}

/** A node can be dropped once it is down, if another node is there to take its slots. */
function canDrop({ nodes, outdated }: ClusterView, id: string): boolean {
  const node = nodes.find((each) => each.id === id);
  const hasHeir = nodes.some(({ status, weight }) => status === 'up' && weight > 0);
  return !outdated && node?.status === 'down' && nodes.length > 1 && (hasHeir || node.slots === 0);
}

export function DropNode({ id }: { id: string }) {
  const { name, cluster } = useCluster();
  const [strays, setStrays] = useState<DropRequest['strays']>();
  if (!canDrop(cluster, id)) return null;
  return (
    <ConfirmedAction
      verb={`Drop ${id}`}
      className="destructive"
      phrase={id}
      run={async () => {
        const { checks = [] } = await api.dropNode({ name, id, body: { acceptLossOf: id, strays } });
        cache.setQueryData(queries.dropWarnings(name).queryKey, checks);
      }}
      onRefused={(error) => needsField(error, 'strays') && setStrays('restore-missing')}
      onClose={() => setStrays(undefined)}
    >
      <p>
        Every key on {id} is given up for good, and its slots go to the other nodes, empty. If the server can be brought
        back, do that instead.
      </p>
      {strays && (
        <Select
          label="Keys that other nodes hold"
          value={strays}
          onChange={({ target }) => setStrays(target.value as typeof strays)}
        >
          <option value="restore-missing">Serve them again</option>
          <option value="delete">Delete them</option>
        </Select>
      )}
    </ConfirmedAction>
  );
}

export function ForgetSpare({ id }: { id: string }) {
  const { name } = useCluster();
  return (
    <ConfirmedAction verb={`Forget ${id}`} label="Forget" run={() => api.removeSpare({ name, id })}>
      <p>It is no longer offered as a spare. Nothing on its server changes.</p>
    </ConfirmedAction>
  );
}
