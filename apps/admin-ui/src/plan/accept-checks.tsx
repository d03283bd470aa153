import { acceptableFailures, type Plan } from '@slotwise/protocol';
import { useState } from 'react';
import { Confirm } from '../ui/confirm.tsx';
import { Button } from '../ui/form.tsx';
import { formatList } from '../ui/format.ts';
import { Action } from '../ui/states.tsx';
import { usePreview } from './use-preview.tsx';

/** Makes the plan again with its failed checks accepted. Shows nothing if one of them cannot be accepted. */
export function AcceptChecks({ plan }: { plan: Plan }) {
  const preview = usePreview();
  const [asking, setAsking] = useState(false);
  const names = acceptableFailures(plan);
  if (names.length === 0) return null;
  const failed = plan.checks.filter(({ verdict }) => verdict === 'fail');
  return (
    <Action error={preview.error}>
      <Button inactive={preview.isPending} onClick={() => setAsking(true)}>
        Accept the risk
      </Button>
      {asking && (
        <Confirm
          title={`Accept ${formatList(names)}?`}
          verb="Accept"
          danger
          onConfirm={() => preview.mutate({ recheck: plan.id, accept: names })}
          onClose={() => setAsking(false)}
        >
          <ul className="bullets">
            {failed.map(({ message }, i) => (
              <li key={i}>{message}</li>
            ))}
          </ul>
          <p className="muted">The audit log records that you accepted this. Nothing starts yet.</p>
        </Confirm>
      )}
    </Action>
  );
}
