import { createKeyMapper, type KeyReason, reasonForSlot, spreadPatterns, spreadsEveryKey } from '@slotwise/placement';
import { escapedKeyBytes } from '@slotwise/protocol';
import { useMemo } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { DatabaseSelect } from '../groups/database-select.tsx';
import { useDraftState } from '../ui/draft.tsx';
import { Field } from '../ui/form.tsx';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';

const inWords = ({ reason, group }: KeyReason, db: number) =>
  ({
    whole: `since database ${db} is whole`,
    home: 'at home, since no pattern spreads it',
    group: `in the key group ${group}`,
    spread: 'spread by a pattern or its hash tag',
  })[reason];

/** Runs the SDK's own key mapping on the live map, so the key never leaves the browser. */
export function KeyFinder({ onFind }: { onFind?: (slot: number | undefined) => void }) {
  const { cluster, table } = useCluster();
  const { keyMapping } = cluster;
  const [key, setKey] = useDraftState('key', '');
  const [chosen, setChosen] = useDraftState('db', 0);
  const db = spreadPatterns(keyMapping, chosen) ? chosen : 0;
  const { slotOf } = useMemo(() => createKeyMapper(keyMapping, db), [keyMapping, db]);
  const bytes = escapedKeyBytes(key);
  const slot = slotOf(bytes ?? key);
  const why = reasonForSlot(keyMapping, db, bytes ?? key, slot);
  const find = (key: string, db: number) => {
    setKey(key);
    setChosen(db);
    onFind?.(key ? createKeyMapper(keyMapping, db).slotOf(escapedKeyBytes(key) ?? key) : undefined);
  };
  const answer = (
    <span className="answer">
      Slot <strong>{slot}</strong> on <NodeName id={table[slot]!} />
      {(why.group !== undefined || !spreadsEveryKey(keyMapping, db)) && `, ${inWords(why, db)}`}
      {bytes && ` (each \\xNN is read as one byte; as plain text, the key is in slot ${slotOf(key)})`}
      {key !== key.trim() && ' (the spaces around the key count)'}
    </span>
  );
  return (
    <Card title="Find a key">
      <DatabaseSelect label="Database" value={db} onChange={({ target }) => find(key, Number(target.value))} />
      <Field
        label="Key"
        placeholder="customer:1234567"
        value={key}
        onChange={({ target }) => find(target.value, db)}
        hint={key ? answer : 'Type a key to see its slot and node.'}
      />
    </Card>
  );
}
