import { useMutation } from '@tanstack/react-query';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { TrustedUsersField, trustedUsersOf } from '../clusters/trusted-users.tsx';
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
    mutationFn: (form: FormData) => api.updateCluster({ name, body: { trustedUsers: trustedUsersOf(form) } }),
    onSuccess: () => cache.invalidateQueries(),
  });
  const about = sealed
    ? 'Clients that bypass Slotwise get an error for keys and channels, unless their Redis user is trusted.'
    : 'Any client can still use the servers directly. They are sealed before the next slot moves.';
  return (
    <Card title={sealed ? 'Sealed' : 'Not sealed'} about={about}>
      {isAdmin ? (
        <Form onSubmit={(form, clear) => saving.mutate(form, { onSuccess: clear })}>
          <TrustedUsersField key={trustedUsers.join(' ')} users={trustedUsers} />
          <Failure error={saving.error} />
          <div className="row">
            <Submit className="" inactive={saving.isPending}>
              Save trusted users
            </Submit>
          </div>
        </Form>
      ) : (
        <p>Trusted users: {trustedUsers.length > 0 ? formatList(trustedUsers, Infinity) : 'none'}.</p>
      )}
    </Card>
  );
}
