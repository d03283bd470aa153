import type { Check, CreateCluster, Purpose } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { Link, useNavigate, useSearch } from '@tanstack/react-router';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { queries } from '../api/queries.ts';
import { NodeFields, nodesOf } from '../plan/node-fields.tsx';
import { StrategyFields, strategyOf } from '../plan/strategy-fields.tsx';
import { CheckedConfirm, checksOf, Concerns } from '../ui/checked-change.tsx';
import { Draft, useDraft, useDraftState } from '../ui/draft.tsx';
import { Choices, optionOrFirst, Field, Form, TextArea, numberOf, Submit, textOf } from '../ui/form.tsx';
import { AdminPage, Card } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';
import { DatabaseFields, spreadIn } from './database-fields.tsx';
import { TrustedUsersField, trustedUsersOf } from './trusted-users.tsx';

const ORIGINS = {
  empty: { title: 'Empty servers', about: 'The slots are shared among them from the start.' },
  running: { title: 'A running Redis', about: 'It is adopted with its keys in place. Add nodes later to split it.' },
};

const PURPOSES = {
  store: { title: 'Store', about: 'Data is never given up unless you confirm it. Slots wait for a node that is down.' },
  cache: { title: 'Cache', about: "A dead node's slots go to the others, and a node that restarts is emptied." },
};

const MAPPINGS = {
  crc16: { title: 'Hashed', about: 'CRC16 with hash tags, as in Redis Cluster. Suits most clusters.' },
  numeric: { title: 'By id', about: 'customer:1000 and customer:1001 are neighbours.' },
  lexical: { title: 'In key order', about: 'Keys that sort together are neighbours.' },
};

type Mapping = keyof typeof MAPPINGS;

function mappingOf(type: Mapping, form: FormData): NonNullable<CreateCluster['keyMapping']> {
  if (type === 'numeric') return { type, maxId: numberOf(form, 'max-id') };
  if (type === 'crc16') return { type };
  const lines = textOf(form, 'sample-keys').split('\n');
  return { type, sampleKeys: lines.map((line) => line.trim()).filter(Boolean) };
}

export function NewCluster() {
  return (
    <Draft name="new cluster">
      <NewClusterForm />
    </Draft>
  );
}

function NewClusterForm() {
  const draft = useDraft();
  const navigate = useNavigate();
  const origin = optionOrFirst<keyof typeof ORIGINS>(ORIGINS, useSearch({ from: '/new' }).from);
  const [purpose, setPurpose] = useDraftState<Purpose>('purpose', 'store');
  const [mapping, setMapping] = useDraftState<Mapping>('mapping', 'crc16');
  const adopting = origin === 'running';
  const [failedChecks, setFailedChecks] = useState<Check[]>();
  const creating = useMutation({
    mutationFn: ({ form, accept }: { form: FormData; accept?: string[] }) =>
      api.createCluster({
        body: {
          name: textOf(form, 'name'),
          nodes: nodesOf(form),
          purpose,
          trustedUsers: trustedUsersOf(form),
          strategy: strategyOf(form),
          keyMapping: { ...mappingOf(mapping, form), spread: spreadIn(form) },
          accept,
        },
      }),
    onError: (error) => setFailedChecks(checksOf(error)),
    onSuccess: ({ name, checks = [] }) => {
      draft?.clear();
      void cache.invalidateQueries(queries.clusters());
      if (checks.every(({ accepted }) => accepted)) return navigate({ to: '/clusters/$name', params: { name } });
    },
  });

  if (creating.data?.checks) {
    const { name, checks } = creating.data;
    return (
      <AdminPage title={`Cluster ${name} is made`} about="Its checks gave these warnings.">
        <Concerns checks={checks} />
        <div className="row end">
          <Link className="button primary" to="/clusters/$name" params={{ name }}>
            Open {name}
          </Link>
        </div>
      </AdminPage>
    );
  }
  return (
    <AdminPage title="New cluster" about="Every server is checked first. If one is refused, nothing is changed.">
      <Form className="steps" onSubmit={(form) => creating.mutate({ form })}>
        <Card title="What does it start from?">
          <Choices
            label="Start from"
            name="origin"
            choices={ORIGINS}
            value={origin}
            onChange={(from) => void navigate({ to: '/new', search: { from }, replace: true, resetScroll: false })}
          />
          <Field label="Cluster name" hint="Your services pass this name to connect()." name="name" required />
        </Card>
        <Card
          title={adopting ? 'Where is it running?' : 'Which servers?'}
          about={
            adopting &&
            'Several servers with keys are adopted only if each key already sits where its slot says, so give each the slots that it serves today.'
          }
        >
          <NodeFields withSlots={adopting} />
          <TrustedUsersField />
        </Card>
        <Card title="What does it hold?">
          <Choices label="Purpose" name="purpose" choices={PURPOSES} value={purpose} onChange={setPurpose} />
        </Card>
        <Card title="How do keys find their slot?" about="This cannot be changed later.">
          <Choices label="Key mapping" name="mapping" choices={MAPPINGS} value={mapping} onChange={setMapping} />
          {mapping === 'numeric' && (
            <Field
              label="Highest id that you expect"
              hint="Ids up to it spread over all slots, and higher ones wrap around."
              name="max-id"
              type="number"
              min={1}
              required
            />
          )}
          {mapping === 'lexical' && (
            <TextArea
              label="Sample keys"
              hint="One a line. They decide where slots begin."
              name="sample-keys"
              required
            />
          )}
        </Card>
        <Card
          title="Which databases?"
          about="Unless you list some, database 0 spreads every key, and a store keeps each other one that is in use whole. You can change them later."
        >
          <DatabaseFields />
        </Card>
        <Card title="How do slots find their node?" about="A migration can change this at any time.">
          <StrategyFields />
        </Card>
        <Failure error={creating.error} />
        <div className="row end">
          <Submit inactive={creating.isPending}>{adopting ? 'Adopt as a cluster' : 'Create cluster'}</Submit>
        </div>
      </Form>
      {failedChecks && (
        <CheckedConfirm
          title="Make the cluster although a check failed?"
          verb="Make it"
          checks={failedChecks}
          onConfirm={(accept) => creating.mutate({ form: creating.variables!.form, accept })}
          onClose={() => setFailedChecks(undefined)}
        />
      )}
    </AdminPage>
  );
}
