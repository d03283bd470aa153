import { useMutation } from '@tanstack/react-query';
import { whySignedOut } from '../api/cache.ts';
import { signIn } from '../api/session.ts';
import { Field, Form, Submit, textOf } from '../ui/form.tsx';
import { useTitle } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';

export function SignIn() {
  const signingIn = useMutation({ mutationFn: signIn });
  useTitle('Sign in');
  return (
    <main className="sign-in">
      <Form className="card" onSubmit={(form) => signingIn.mutate(textOf(form, 'token'))}>
        <img src="/icon.svg" alt="" width={40} height={40} />
        <div>
          <h1>Sign in to Slotwise</h1>
          <p className="muted">Use an admin token to make changes, or a viewer token to look around.</p>
        </div>
        <Field label="Token" name="token" type="password" autoComplete="current-password" required autoFocus />
        <Failure error={signingIn.isIdle ? whySignedOut() : signingIn.error} />
        <Submit inactive={signingIn.isPending}>Sign in</Submit>
        <p className="hint">
          The first admin token is <code>SLOTWISE_ADMIN_TOKEN</code>, or else the one that the coordinator wrote to its
          data folder when it first started.
        </p>
      </Form>
    </main>
  );
}
