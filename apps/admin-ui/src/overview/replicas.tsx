import type { Check, ClusterView, NodeView, ReplicaInput, ReplicaView } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { CheckedConfirm, Concerns } from '../ui/checked-change.tsx';
import { Confirm } from '../ui/confirm.tsx';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { Button, Choices, Field, Form, optionsOf, Select, Submit, textOf } from '../ui/form.tsx';
import { formatBytes } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Badge, Failure, type Tone } from '../ui/states.tsx';

interface Row extends ReplicaView {
  node: NodeView;
}

type Change = () => Promise<unknown>;

const ACKNOWLEDGE: Record<ClusterView['acknowledge'], { title: string; about: string }> = {
  replicated: { title: 'Wait for a replica', about: 'A failover loses no write that was acknowledged.' },
  primary: { title: 'Primary alone', about: 'Writes are faster, and a failover may lose the last of them.' },
};

const STATE_TONES: Record<ReplicaView['state'], Tone> = {
  'in-sync': 'good',
  syncing: 'info',
  detached: 'warn',
};

const shortAddress = (address: string) => address.replace('redis://', '');

/** Lists the present replicas for an update. One that is sent without credentials keeps those that it has. */
const inputsOf = (replicas: ReplicaView[] = []): ReplicaInput[] =>
  replicas.map(({ address, advertise }) => ({ url: address, advertise }));

function Identity({ row: { address, error } }: { row: Row }) {
  return (
    <>
      {shortAddress(address)}
      {error && <p className="hint problem">{error}</p>}
    </>
  );
}

function Actions({ row: { node, address, state }, run }: { row: Row; run: (change: Change) => void }) {
  const { name } = useCluster();
  const [switchoverChecks, setSwitchoverChecks] = useState<Check[]>();
  const [removalChecks, setRemovalChecks] = useState<Check[]>();
  const { id } = node;
  const check = async () =>
    setSwitchoverChecks((await api.checkSwitchover({ name, id, body: { to: address } })).checks);
  const shown = shortAddress(address);
  const replicas = inputsOf(node.replicas?.filter((replica) => replica.address !== address));
  const checkRemoval = async () => setRemovalChecks((await api.checkReplicas({ name, id, body: { replicas } })).checks);
  return (
    <div className="row-actions">
      {state === 'in-sync' && (
        <Button aria-label={`Make primary: ${shown}`} onClick={() => run(check)}>
          Make primary
        </Button>
      )}
      <Button aria-label={`Remove ${shown}`} onClick={() => run(checkRemoval)}>
        Remove
      </Button>
      {switchoverChecks && (
        <CheckedConfirm
          title={`Make ${shown} the primary of ${id}?`}
          verb="Switch over"
          checks={switchoverChecks}
          onConfirm={(accept) => run(() => api.switchover({ name, id, body: { to: address, accept } }))}
          onClose={() => setSwitchoverChecks(undefined)}
        >
          <p>Calls pause for a moment, and none fails. {shortAddress(node.address)} becomes a replica.</p>
        </CheckedConfirm>
      )}
      {removalChecks && (
        <Confirm
          title={`Remove replica ${shown} of ${id}?`}
          verb="Remove replica"
          danger
          onConfirm={() => run(() => api.updateNode({ name, id, body: { replicas } }))}
          onClose={() => setRemovalChecks(undefined)}
        >
          <p>
            It is cut off from the primary, and keeps its keys.
            {replicas.length === 0 && ` Node ${id} can then no longer fail over.`}
            {node.status === 'down' && ' The primary is down, so writes that only this replica had are given up.'}
          </p>
          <Concerns checks={removalChecks} />
        </Confirm>
      )}
    </div>
  );
}

/** The nodes' managed replicas. An admin can add, remove and promote them, and choose whether writes wait for them. */
export function Replicas() {
  const { name, cluster } = useCluster();
  const isAdmin = useIsAdmin();
  const changing = useMutation({
    mutationFn: (change: Change) => change(),
    onSettled: () => cache.invalidateQueries(),
  });
  const [addition, setAddition] = useState<{
    id: string;
    checks: Check[];
    make: (accept: string[]) => Promise<void>;
  }>();
  const rows = cluster.nodes.flatMap((node) => node.replicas?.map((replica) => ({ ...replica, node })) ?? []);
  if (rows.length === 0 && !isAdmin) return null;

  const add = async (form: FormData, clear: () => void) => {
    const id = textOf(form, 'node');
    const present = inputsOf(cluster.nodes.find((node) => node.id === id)?.replicas);
    const replicas = [...present, { url: textOf(form, 'url') }];
    const make = (accept?: string[]) => api.updateNode({ name, id, body: { replicas, accept } }).then(clear);
    const { checks } = await api.checkReplicas({ name, id, body: { replicas } });
    if (checks.length === 0) await make();
    else setAddition({ id, checks, make });
  };
  const writes = ({ node }: Row) => (node.waitsForReplica ? 'Wait for a replica' : 'Do not wait');
  return (
    <Card title="Replicas" about="If a node's primary fails, the coordinator promotes a replica that is in sync.">
      {rows.length > 0 && (
        <DataTable<Row>
          label="Replicas"
          rows={rows}
          rowKey={({ address }) => address}
          filterBy={({ node, address, state }) => `${node.id} ${address} ${state}`}
          columns={[
            { title: 'Node', sort: ({ node }) => node.id, cell: ({ node }) => <NodeName id={node.id} /> },
            { title: 'Replica', kind: 'prose', cell: (row) => <Identity row={row} /> },
            {
              title: 'State',
              sort: ({ state }) => state,
              cell: ({ state, status }) =>
                status === 'down' ? (
                  <Badge word={status} />
                ) : (
                  <Badge word={state.replace('-', ' ')} tone={STATE_TONES[state]} />
                ),
            },
            { title: 'Writes', cell: writes },
            numberColumn('Lag', ({ lagBytes }) => lagBytes, formatBytes),
            isAdmin && {
              title: 'Actions',
              kind: 'actions',
              cell: (row) => <Actions row={row} run={changing.mutate} />,
            },
          ]}
        />
      )}
      {isAdmin && rows.length > 0 && (
        <Choices
          label="Acknowledge writes"
          name="acknowledge"
          choices={ACKNOWLEDGE}
          value={cluster.acknowledge}
          onChange={(acknowledge) => changing.mutate(() => api.updateCluster({ name, body: { acknowledge } }))}
        />
      )}
      {isAdmin && (
        <Form className="replica-row" onSubmit={(form, clear) => changing.mutate(() => add(form, clear))}>
          <Select label="Replica of" name="node">
            {optionsOf(cluster.nodes.map(({ id }) => id))}
          </Select>
          <Field label="Its address" name="url" placeholder="redis://:password@host:6379" required />
          <Submit className="" inactive={changing.isPending}>
            Add replica
          </Submit>
        </Form>
      )}
      {addition && (
        <CheckedConfirm
          title={`Add this replica to ${addition.id}?`}
          verb="Add replica"
          checks={addition.checks}
          onConfirm={(accept) => changing.mutate(() => addition.make(accept))}
          onClose={() => setAddition(undefined)}
        />
      )}
      <Failure error={changing.error} />
    </Card>
  );
}
