import type { Check } from '@slotwise/protocol';
import { useMutation, useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { TrustedUsersField, trustedUsersOf } from '../clusters/trusted-users.tsx';
import { CheckedConfirm, Concerns } from '../ui/checked-change.tsx';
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
    mutationFn: (step: () => Promise<void>) => step(),
    onSettled: () => cache.invalidateQueries(),
  });
  const [question, setQuestion] = useState<{ checks: Check[]; save: (accept: string[]) => Promise<void> }>();
  const checkAndSave = async (form: FormData, clear: () => void) => {
    const body = { trustedUsers: trustedUsersOf(form) };
    const save = (accept?: string[]) => api.updateCluster({ name, body: { ...body, accept } }).then(clear);
    const { checks } = await api.checkUpdate({ name, body });
    if (checks.length === 0) await save();
    else setQuestion({ checks, save });
  };
  const dropWarnings = useQuery(queries.dropWarnings(name)).data ?? [];
  const about = sealed
    ? 'Clients that bypass Slotwise get an error for keys and channels, unless their Redis user is trusted.'
    : 'Any client can still use the servers directly. They are sealed before the next slot moves.';
  return (
    <Card title={sealed ? 'Sealed' : 'Not sealed'} about={about}>
      <Concerns checks={dropWarnings} />
      {isAdmin ? (
        <Form onSubmit={(form, clear) => saving.mutate(() => checkAndSave(form, clear))}>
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
      {question && (
        <CheckedConfirm
          title="Cut these programs off?"
          verb="Save"
          checks={question.checks}
          onConfirm={(accept) => saving.mutate(() => question.save(accept))}
          onClose={() => setQuestion(undefined)}
        />
      )}
    </Card>
  );
}
