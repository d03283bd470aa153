import type { Role } from '@slotwise/protocol';
import { useMutation, useQuery } from '@tanstack/react-query';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { queries } from '../api/queries.ts';
import { useDraftState } from '../ui/draft.tsx';
import { Button, Choices, Field, Form, optionsOf, Select, Submit, textOf } from '../ui/form.tsx';
import { Card } from '../ui/page.tsx';
import { Failure, Notice } from '../ui/states.tsx';

const ROLES = {
  viewer: { title: 'Viewer', about: 'Sees everything but tokens, and changes nothing.' },
  client: { title: 'Client', about: "For a service's SDK, in one cluster." },
  admin: { title: 'Admin', about: 'Changes clusters, runs migrations and makes tokens.' },
};

export function NewToken() {
  const clusters = useQuery(queries.clusters()).data ?? [];
  const [role, setRole] = useDraftState<Role>('role', 'viewer');
  const creating = useMutation({
    mutationFn: (form: FormData) =>
      api.createToken({ body: { name: textOf(form, 'name'), role, cluster: textOf(form, 'cluster') || undefined } }),
    onSuccess: () => void cache.invalidateQueries({ queryKey: queries.tokens().queryKey }),
  });

  return (
    <Card title="New token">
      <Form onSubmit={(form, clear) => creating.mutate(form, { onSuccess: clear })}>
        <Choices label="Role" name="role" choices={ROLES} value={role} onChange={setRole} />
        <div className="inline-fields">
          <Field label="Name" name="name" maxLength={100} placeholder="Who or what will use it" required />
          {role === 'client' && (
            <Select label="Cluster" name="cluster" required>
              {optionsOf(clusters.map(({ name }) => name))}
            </Select>
          )}
          <Submit inactive={creating.isPending}>Create token</Submit>
        </div>
      </Form>
      <Failure error={creating.error} />
      {creating.data && <Secret {...creating.data} />}
    </Card>
  );
}

function Secret({ name, token }: { name: string; token: string }) {
  const copying = useMutation({ mutationFn: () => navigator.clipboard.writeText(token) });
  // Browsers offer the clipboard only over TLS or on loopback.
  const copy = isSecureContext && (
    <Button autoFocus onClick={() => copying.mutate()}>
      {copying.isSuccess ? 'Copied' : 'Copy'}
    </Button>
  );
  return (
    <Notice tone="good" action={copy}>
      <p>
        <strong>Copy the token for {name} now.</strong> It will not be shown again.
      </p>
      <output className="secret" aria-label="Secret">
        {token}
      </output>
    </Notice>
  );
}
