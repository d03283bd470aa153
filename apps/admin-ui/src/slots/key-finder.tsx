import { createKeyMapper, groupOf } from '@slotwise/placement';
import { escapedKeyBytes } from '@slotwise/protocol';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { useDraftState } from '../ui/draft.tsx';
import { Field } from '../ui/form.tsx';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';

/** Runs the SDK's own key mapping on the live map, so the key never leaves the browser. */
export function KeyFinder({ onFind }: { onFind?: (slot: number | undefined) => void }) {
  const { cluster, table } = useCluster();
  const { slotOf } = useMemo(() => createKeyMapper(cluster.keyMapping), [cluster.keyMapping]);
  const [key, setKey] = useDraftState('key', '');
  const bytes = escapedKeyBytes(key);
  const slot = slotOf(bytes ?? key);
  const group = groupOf(cluster.keyMapping.groups, bytes ?? key);
  const answer = (
    <span className="answer">
      Slot <strong>{slot}</strong> on <NodeName id={table[slot]!} />
      {group !== undefined && `, in the key group ${group}`}
      {bytes && ` (each \\xNN is read as one byte; as plain text, the key is in slot ${slotOf(key)})`}
      {key !== key.trim() && ' (the spaces around the key count)'}
    </span>
  );
  return (
    <Card title="Find a key">
      <Field
        label="Key"
        placeholder="customer:1234567"
        value={key}
        onChange={({ target: { value } }) => {
          setKey(value);
          onFind?.(value ? slotOf(escapedKeyBytes(value) ?? value) : undefined);
        }}
        hint={key ? answer : 'Type a key to see its slot and node.'}
      />
    </Card>
  );
}
