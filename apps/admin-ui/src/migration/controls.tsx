import type { Migration } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { Pause, Play } from 'lucide-react';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { queries } from '../api/queries.ts';
import { Confirm } from '../ui/confirm.tsx';
import { Button, Form } from '../ui/form.tsx';
import { plural } from '../ui/format.ts';
import { Action } from '../ui/states.tsx';
import { RateField, rateOf } from './rate-field.tsx';
import { ScheduleDialog } from './schedule-dialog.tsx';

export function Controls({ migration }: { migration: Migration }) {
  const { cluster: name, id, state, slotsMoved, slotsTotal, maxBytesPerSecond } = migration;
  const [asking, setAsking] = useState(false);
  const [scheduling, setScheduling] = useState(false);
  const control = useMutation({
    mutationFn: (send: (target: { name: string; id: string }) => Promise<Migration>) => send({ name, id }),
    onSuccess: () => void cache.invalidateQueries({ queryKey: queries.migration(name, id).queryKey }),
  });
  const throttle = (form: FormData) =>
    control.mutate((target) => api.throttleMigration({ ...target, body: { maxBytesPerSecond: rateOf(form) ?? null } }));
  const paused = state === 'paused';

  return (
    <Action error={control.error}>
      <div className="inline-fields">
        <Form className="throttle" onSubmit={throttle}>
          <RateField key={maxBytesPerSecond} bytesPerSecond={maxBytesPerSecond} />
          <Button type="submit" inactive={control.isPending}>
            Set
          </Button>
        </Form>
        {state !== 'queued' && (
          <Button
            className={paused ? 'primary' : ''}
            inactive={control.isPending}
            onClick={() => control.mutate(paused ? api.resumeMigration : api.pauseMigration)}
          >
            {paused ? <Play /> : <Pause />} {paused ? 'Resume' : 'Pause'}
          </Button>
        )}
        {state !== 'running' && <Button onClick={() => setScheduling(true)}>Schedule</Button>}
        <Button className="destructive" onClick={() => setAsking(true)}>
          Abort
        </Button>
      </div>
      {scheduling && (
        <ScheduleDialog
          onConfirm={(window) => control.mutate((target) => api.resumeMigration({ ...target, body: { window } }))}
          onClose={() => setScheduling(false)}
        />
      )}
      {asking && (
        <Confirm
          title="Abort this migration?"
          verb="Abort migration"
          danger
          onConfirm={() => control.mutate(api.abortMigration)}
          onClose={() => setAsking(false)}
        >
          <p>
            {migration.keyMapping
              ? 'The key mapping will stay as it is'
              : `${plural(slotsTotal - slotsMoved, 'slot')} will stay with the present owner`}
            , and the partial copy is discarded. No data is lost.
          </p>
          {slotsMoved > 0 && <p>The {plural(slotsMoved, 'slot')} already moved will stay moved.</p>}
          <p className="muted">Afterwards you can plan the rest, or move back what has moved.</p>
        </Confirm>
      )}
    </Action>
  );
}
