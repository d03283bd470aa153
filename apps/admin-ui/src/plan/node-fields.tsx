import type { CreateCluster } from '@slotwise/protocol';
import { Plus, X } from 'lucide-react';
import { useDraft, useDraftState } from '../ui/draft.tsx';
import { Button, Field, numberOf, textOf } from '../ui/form.tsx';
import { freeId } from './free-id.ts';

/** The servers typed into `NodeFields`. A row without an address counts as left blank. */
export function nodesOf(form: FormData): CreateCluster['nodes'] {
  return (form.getAll('node-row') as string[])
    .map((row) => ({
      id: textOf(form, `${row}-id`),
      slots: textOf(form, `${row}-slots`) || undefined,
      url: textOf(form, `${row}-url`),
      weight: numberOf(form, `${row}-weight`),
      zone: textOf(form, `${row}-zone`) || undefined,
      replicas: textOf(form, `${row}-replicas`)
        .match(/\S+/g)
        ?.map((url) => ({ url: url.replace(/[,;]$/, '') })),
    }))
    .filter((node) => node.url);
}

interface NodeFieldsProps {
  taken?: readonly string[];
  /** Whether the first row needs an address. */
  required?: boolean;
  single?: boolean;
  /** Asks for each server's slots, once there are several. */
  withSlots?: boolean;
}

/** Rows of servers. They are read from the form when it is sent, so a password never reaches the address bar. */
export function NodeFields({ taken = [], required = true, single, withSlots }: NodeFieldsProps) {
  const [rows, setRows] = useDraftState('servers', [freeId(taken)]);
  const draft = useDraft();
  const remove = (row: string) => {
    for (const field of draft?.keys() ?? []) if (field.startsWith(`${row}-`)) draft!.delete(field);
    setRows(rows.filter((other) => other !== row));
  };
  return (
    <div className="stack">
      {rows.map((row, index) => (
        <div key={row} className="node-row" role="group" aria-label={`Server ${index + 1}`}>
          <input type="hidden" name="node-row" value={row} />
          <Field label="Node name" name={`${row}-id`} defaultValue={row} required />
          <Field
            label="Address"
            name={`${row}-url`}
            placeholder="redis://:password@host:6379"
            required={required && index === 0}
            autoFocus={index > 0}
          />
          <Field label="Replicas" name={`${row}-replicas`} placeholder="None" />
          <Field label="Weight" name={`${row}-weight`} type="number" min={0} step="any" placeholder="1" />
          <Field label="Zone" name={`${row}-zone`} placeholder="None" />
          {withSlots && rows.length > 1 && <Field label="Slots" name={`${row}-slots`} placeholder="0-8191" />}
          {rows.length > 1 && (
            <Button className="quiet icon" aria-label={`Remove server ${index + 1}`} onClick={() => remove(row)}>
              <X />
            </Button>
          )}
        </div>
      ))}
      <div className="row spread">
        <p className="hint">
          Redis 7.0 or later, or Valkey, not in cluster mode. Write <code>rediss://</code> for TLS. Give replicas by
          their addresses, with spaces between.
        </p>
        {!single && (
          <Button onClick={() => setRows([...rows, freeId([...taken, ...rows])])}>
            <Plus /> Another server
          </Button>
        )}
      </div>
    </div>
  );
}
