import { type ChangeEvent, createContext, type ReactNode, use, useState } from 'react';
import { ClusterContext } from '../api/cluster-context.ts';

/** What has been entered in one form, by field. */
export type DraftValues = Map<string, unknown>;

// Drafts can hold passwords, so they stay in memory and never reach the URL or the browser's storage.
const drafts = new Map<string, DraftValues>();

export const forgetDrafts = () => drafts.forEach((draft) => draft.clear());

const DraftContext = createContext<DraftValues | undefined>(undefined);

export const useDraft = () => use(DraftContext);

/** Keeps what is entered below while the user is on other screens. Each cluster has its own draft of a name. */
export function Draft({ name, children }: { name: string; children: ReactNode }) {
  const key = `${use(ClusterContext)?.cluster.id} ${name}`;
  if (!drafts.has(key)) drafts.set(key, new Map());
  return (
    <DraftContext key={key} value={drafts.get(key)}>
      {children}
    </DraftContext>
  );
}

/** As `useState`, but the enclosing draft keeps the value. */
export function useDraftState<T>(field: string, initial: T): [T, (value: T) => void] {
  const draft = useDraft();
  const [value, setValue] = useState(draft?.has(field) ? (draft.get(field) as T) : initial);
  const keep = (next: T) => {
    draft?.set(field, next);
    setValue(next);
  };
  return [value, keep];
}

type Control = HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement;

/** The props by which the enclosing draft keeps a named control. One whose value is React state uses `useDraftState`. */
export function useDraftControl({ name, value }: { name?: string; value?: unknown }) {
  const draft = useDraft();
  if (!draft || name === undefined || value !== undefined) return {};
  return {
    ...(draft.has(name) && { defaultValue: draft.get(name) as string }),
    onChange: ({ target }: ChangeEvent<Control>) => void draft.set(name, target.value),
  };
}
