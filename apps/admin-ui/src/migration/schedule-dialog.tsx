import type { Migration } from '@slotwise/protocol';
import { useState } from 'react';
import { Confirm } from '../ui/confirm.tsx';
import { Field } from '../ui/form.tsx';

const isoTime = (local: string) => (local ? new Date(local).toISOString() : undefined);

/** Asks for the time window in which a paused or queued migration goes on. */
export function ScheduleDialog(props: { onConfirm: (window: Migration['window']) => void; onClose: () => void }) {
  const [from, setFrom] = useState('');
  const [until, setUntil] = useState('');
  return (
    <Confirm
      title="When should this migration go on?"
      verb="Set the window"
      confirmDisabled={!from && !until}
      onConfirm={() => props.onConfirm({ from: isoTime(from) ?? new Date().toISOString(), until: isoTime(until) })}
      onClose={props.onClose}
    >
      <Field
        label="Not before"
        hint="Leave empty to go on now."
        type="datetime-local"
        onChange={({ target }) => setFrom(target.value)}
      />
      <Field
        label="Pause at"
        hint="Leave empty to run to the end."
        type="datetime-local"
        onChange={({ target }) => setUntil(target.value)}
      />
    </Confirm>
  );
}
