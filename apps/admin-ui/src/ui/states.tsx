import { CircleCheck, CircleX, Info, type LucideIcon, TriangleAlert } from 'lucide-react';
import type { ReactNode } from 'react';
import { errorText } from './error-text.ts';
import { capitalise } from './format.ts';

export type Tone = 'good' | 'info' | 'warn' | 'bad' | 'plain';

const ICONS = { good: CircleCheck, info: Info, warn: TriangleAlert, bad: CircleX, plain: Info };

/** The tone of each word that the API uses for a state, a verdict or a severity. */
const TONES: Record<string, Tone> = {
  healthy: 'good',
  up: 'good',
  pass: 'good',
  completed: 'good',
  added: 'good',
  running: 'info',
  info: 'info',
  degraded: 'warn',
  paused: 'warn',
  warn: 'warn',
  warning: 'warn',
  removed: 'warn',
  down: 'bad',
  fail: 'bad',
  failed: 'bad',
  critical: 'bad',
};

export function Badge({ word, tone = TONES[word] ?? 'plain' }: { word: string; tone?: Tone }) {
  return <span className={`badge ${tone}`}>{capitalise(word)}</span>;
}

/** An icon whose shape and label say what its colour says. */
export function Verdict({ word }: { word: string }) {
  const tone = TONES[word] ?? 'plain';
  const Icon = ICONS[tone];
  return <Icon className={`verdict ${tone}`} role="img" aria-label={capitalise(word)} />;
}

export function Notice({ tone, action, children }: { tone: Tone; action?: ReactNode; children: ReactNode }) {
  const Icon = ICONS[tone];
  return (
    <div className={`notice ${tone}`}>
      <Icon />
      <div role={tone === 'bad' ? 'alert' : undefined}>{children}</div>
      {action}
    </div>
  );
}

export function Failure({ error }: { error: Error | null | undefined }) {
  return error && <Notice tone="bad">{errorText(error)}</Notice>;
}

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <p className="title">{title}</p>
      {children}
    </div>
  );
}

export function Loading() {
  return <div className="skeleton" role="status" aria-label="Loading" />;
}

export interface QueryState<T> {
  data: T | undefined;
  error: Error | null;
  refetch: () => unknown;
}

export function Pending({ query }: { query: QueryState<unknown> }) {
  if (!query.error) return <Loading />;
  const retry = (
    <button className="button" onClick={() => query.refetch()}>
      Try again
    </button>
  );
  return (
    <Notice tone="bad" action={retry}>
      {errorText(query.error)}
    </Notice>
  );
}

/** A query's answer, or else its loading or error state. An outage is no error: the last answer stays up. */
export function Loaded<T>({ query, children }: { query: QueryState<T>; children: (data: T) => ReactNode }) {
  return query.error || query.data === undefined ? <Pending query={query} /> : children(query.data);
}

/** Shows controls, and beneath them the error from their last use. */
export function Action({ error, children }: { error: Error | null; children: ReactNode }) {
  return (
    <div className="action">
      {children}
      {error && (
        <p className="hint problem" role="alert">
          {errorText(error)}
        </p>
      )}
    </div>
  );
}
