import { useQuery } from '@tanstack/react-query';
import { Outlet } from '@tanstack/react-router';
import { Unplug } from 'lucide-react';
import { useRef, useSyncExternalStore } from 'react';
import { reachability } from '../api/client.ts';
import { sessionQuery } from '../api/session.ts';
import { Failure } from '../ui/states.tsx';
import { Sidebar } from './sidebar.tsx';
import { SignIn } from './sign-in.tsx';

export function Shell() {
  const reachable = useSyncExternalStore(reachability.subscribe, reachability.get);
  return (
    <>
      {!reachable && (
        <div className="outage" role="alert">
          <Unplug />
          <span>
            <strong>Cannot reach the coordinator.</strong> What you see may be out of date. Reconnecting…
          </span>
        </div>
      )}
      <SessionGate />
    </>
  );
}

/**
 * Shows the sign-in form until there is a session. The URL stays as it is, so a link leads to its screen afterwards.
 */
function SessionGate() {
  const { data: session, error } = useQuery(sessionQuery);
  const main = useRef<HTMLElement>(null);
  if (session === null) return <SignIn />;
  if (!session) {
    return <main className="splash">{error ? <Failure error={error} /> : <p role="status">Loading Slotwise…</p>}</main>;
  }
  return (
    <div className="shell">
      <button className="button primary skip" onClick={() => main.current?.focus()}>
        Skip to content
      </button>
      <Sidebar session={session} />
      <main ref={main} tabIndex={-1}>
        <Outlet />
      </main>
    </div>
  );
}
