import type { Token } from '@slotwise/protocol';
import { useInfiniteQuery, useMutation } from '@tanstack/react-query';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { queries } from '../api/queries.ts';
import { Confirm } from '../ui/confirm.tsx';
import { DataTable } from '../ui/data-table.tsx';
import { Draft } from '../ui/draft.tsx';
import { Button } from '../ui/form.tsx';
import { formatTime } from '../ui/format.ts';
import { AdminPage, Card } from '../ui/page.tsx';
import { Badge, Failure, Loaded } from '../ui/states.tsx';
import { NewToken } from './new-token.tsx';

export function Access() {
  return (
    <AdminPage title="Access" about="Give each person and service a token of its own, so that the audit log names it.">
      <Draft name="new token">
        <NewToken />
      </Draft>
      <Tokens />
    </AdminPage>
  );
}

function Tokens() {
  const query = useInfiniteQuery(queries.tokens());
  const [toRevoke, setToRevoke] = useState<Token>();
  const revoking = useMutation({
    mutationFn: ({ id }: Token) => api.revokeToken({ id }),
    onSuccess: () => cache.invalidateQueries({ queryKey: queries.tokens().queryKey }),
  });
  const revokeCell = (token: Token) => (
    <Button className="quiet destructive" aria-label={`Revoke ${token.name}`} onClick={() => setToRevoke(token)}>
      Revoke
    </Button>
  );

  return (
    <Card title="Tokens">
      <Failure error={revoking.error} />
      <Loaded query={query}>
        {(tokens) =>
          tokens.length === 0 ? (
            <p className="muted">None yet, apart from the coordinator's own admin token.</p>
          ) : (
            <DataTable
              label="Tokens"
              rows={tokens}
              rowKey={(token) => token.id}
              filterBy={({ name, role, cluster = '' }) => `${name} ${role} ${cluster}`}
              more={query}
              columns={[
                {
                  title: 'Name',
                  kind: 'prose',
                  sort: (token) => token.name,
                  cell: (token) => <strong>{token.name}</strong>,
                },
                { title: 'Role', sort: (token) => token.role, cell: (token) => <Badge word={token.role} /> },
                { title: 'Cluster', cell: (token) => token.cluster ?? <span className="muted">All</span> },
                { title: 'Created', sort: (token) => token.createdAt, cell: (token) => formatTime(token.createdAt) },
                { title: 'Actions', kind: 'actions', cell: revokeCell },
              ]}
            />
          )
        }
      </Loaded>
      {toRevoke && (
        <Confirm
          title={`Revoke ${toRevoke.name}?`}
          verb="Revoke token"
          danger
          onConfirm={() => revoking.mutate(toRevoke)}
          onClose={() => setToRevoke(undefined)}
        >
          <p>
            {toRevoke.role === 'client'
              ? 'Services with this token can no longer connect. Those already running keep the Redis password until it is rotated.'
              : 'Whoever uses this token is signed out, and its API calls are refused.'}{' '}
            This cannot be undone.
          </p>
        </Confirm>
      )}
    </Card>
  );
}
