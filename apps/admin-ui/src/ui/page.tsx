import { Lock } from 'lucide-react';
import { type ReactNode, useEffect, useId } from 'react';
import { useIsAdmin } from '../api/session.ts';
import { Empty, Pending, type QueryState } from './states.tsx';

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Slotwise`;
  }, [title]);
}

interface Heading {
  title: string;
  about?: ReactNode;
  actions?: ReactNode;
  children?: ReactNode;
}

export function Page({ title, badge, about, actions, children }: Heading & { badge?: ReactNode }) {
  useTitle(title);
  return (
    <div className="page">
      <div className="heading">
        <div>
          <div className="row">
            <h1>{title}</h1>
            {badge}
          </div>
          {about && <p className="muted">{about}</p>}
        </div>
        {actions && <div className="row">{actions}</div>}
      </div>
      {children}
    </div>
  );
}

/** A page whose subject is still loading, or could not be loaded. */
export function PendingPage({ title, query }: { title: string; query: QueryState<unknown> }) {
  return (
    <Page title={title}>
      <Pending query={query} />
    </Page>
  );
}

/** A page for administrators only. A viewer who is sent its URL gets a notice instead. */
export function AdminPage(props: Heading) {
  if (useIsAdmin()) return <Page {...props} />;
  return (
    <Page title={props.title}>
      <Empty icon={Lock} title="This screen is for administrators">
        <p>You are signed in with a viewer token, which can look but not change anything.</p>
      </Empty>
    </Page>
  );
}

export function Card({ title, about, actions, children }: Heading) {
  const id = useId();
  return (
    <section className="card" aria-labelledby={id}>
      <div className="heading">
        <div>
          <h2 id={id}>{title}</h2>
          {about && <p className="hint">{about}</p>}
        </div>
        {actions && <div className="row">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

export function Figures({ children }: { children: ReactNode }) {
  return <dl className="figures">{children}</dl>;
}

export function Figure({ label, value, note }: { label: string; value: ReactNode; note?: ReactNode }) {
  return (
    <div>
      <dt>{label}</dt>
      <dd className="figure">{value}</dd>
      {note && <dd className="hint">{note}</dd>}
    </div>
  );
}
