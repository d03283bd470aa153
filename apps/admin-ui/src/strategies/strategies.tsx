import type { ClusterCompareRequest, ClusterView } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { useNavigate, useSearch } from '@tanstack/react-router';
import { useState } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { DatabaseSelect } from '../groups/database-select.tsx';
import { freeId } from '../plan/free-id.ts';
import { Button, Field, Form, TextArea, optionsOf, Select, textOf } from '../ui/form.tsx';
import { Page } from '../ui/page.tsx';
import { Loaded } from '../ui/states.tsx';
import { Results } from './results.tsx';

const MAX_ADDED = 100;

function requestOf(
  cluster: ClusterView,
  added: number,
  removed: string | undefined,
  sample: Pick<ClusterCompareRequest, 'keys' | 'db'>,
): ClusterCompareRequest {
  const { nodes } = cluster;
  const ids = nodes.map(({ id }) => id);
  for (let i = 0; i < added; i++) ids.push(freeId(ids));
  return {
    change: { addNodes: ids.slice(nodes.length), removeNodes: removed ? [removed] : [] },
    ...(sample.keys && sample),
  };
}

export function Strategies() {
  const { cluster } = useCluster();
  const { add, remove } = useSearch({ from: '/clusters/$name/strategies' });
  const navigate = useNavigate({ from: '/clusters/$name/strategies' });
  // Keys are the user's data, so they stay out of the URL.
  const [sample, setSample] = useState({ keys: '', db: 0 });
  // A comparison needs some change, so one node joins unless one leaves.
  const added = Math.min(Math.max(Math.trunc(Number(add)) || 0, remove ? 0 : 1), MAX_ADDED);
  const query = useQuery(queries.comparison(cluster, requestOf(cluster, added, remove, sample)));
  const compare = (form: FormData) => {
    setSample({ keys: textOf(form, 'keys'), db: Number(textOf(form, 'db')) });
    void navigate({ search: { add: textOf(form, 'add'), remove: textOf(form, 'remove') }, resetScroll: false });
  };

  return (
    <Page
      title="Strategies"
      about="How each way of placing slots would take a change to this cluster's nodes, from the table that it has now."
    >
      <Form className="card" onSubmit={compare}>
        <div className="inline-fields">
          <Field
            key={added}
            label="Nodes to add"
            name="add"
            type="number"
            min={0}
            max={MAX_ADDED}
            defaultValue={added}
          />
          <Select key={remove} label="Node to remove" name="remove" defaultValue={remove}>
            <option value="">None</option>
            {optionsOf(cluster.nodes.map(({ id }) => id))}
          </Select>
          <div className="grow">
            <TextArea label="Sample of your keys" name="keys" rows={1} placeholder="Optional, one a line" />
          </div>
          <DatabaseSelect label="Their database" name="db" />
          <Button type="submit">Compare</Button>
        </div>
      </Form>
      <Loaded query={query}>{(comparison) => <Results comparison={comparison} />}</Loaded>
    </Page>
  );
}
