import { useMutation, useQuery } from '@tanstack/react-query';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { TrustedUsersField, trustedUsersOf } from '../clusters/trusted-users.tsx';
import { CheckedConfirm, checksOf, Concerns } from '../ui/checked-change.tsx';
import { Form, Submit } from '../ui/form.tsx';
import { formatList } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';

/** Says whether clients that bypass Slotwise are refused, and lets an admin choose the users that are not. */
export function Seal() {
  const { name, cluster } = useCluster();
  const { sealed, trustedUsers } = cluster;
  const isAdmin = useIsAdmin();
  const saving = useMutation({
    mutationFn: ({ form, accept }: { form: FormData; clear: () => void; accept?: string[] }) =>
      api.updateCluster({ name, body: { trustedUsers: trustedUsersOf(form), accept } }),
    onSuccess: (_, { clear }) => cache.invalidateQueries().then(clear),
  });
  const dropWarnings = useQuery(queries.dropWarnings(name)).data ?? [];
  const failed = checksOf(saving.error);
  const about = sealed
    ? 'Clients that bypass Slotwise get an error for keys and channels, unless their Redis user is trusted.'
    : 'Any client can still use the servers directly. They are sealed before the next slot moves.';
  return (
    <Card title={sealed ? 'Sealed' : 'Not sealed'} about={about}>
      <Concerns checks={dropWarnings} />
      {isAdmin ? (
        <Form onSubmit={(form, clear) => saving.mutate({ form, clear })}>
          <TrustedUsersField key={trustedUsers.join(' ')} users={trustedUsers} />
          <Failure error={failed ? null : saving.error} />
          <Concerns checks={saving.data?.checks ?? []} />
          <div className="row">
            <Submit className="" inactive={saving.isPending}>
              Save trusted users
            </Submit>
          </div>
        </Form>
      ) : (
        <p>Trusted users: {trustedUsers.length > 0 ? formatList(trustedUsers, Infinity) : 'none'}.</p>
      )}
      {failed && (
        <CheckedConfirm
          title="Cut these programs off?"
          verb="Save"
          checks={failed}
          onConfirm={(accept) => saving.mutate({ ...saving.variables!, accept })}
          onClose={() => saving.isError && saving.reset()}
        />
      )}
    </Card>
  );
}
