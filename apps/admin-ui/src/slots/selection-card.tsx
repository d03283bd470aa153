import { homeName, homesOf } from '@slotwise/placement';
import type { SlotLoad } from '@slotwise/protocol';
import { type OpenCluster, useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { Field, Form, optionsOf, Select, Submit, textOf } from '../ui/form.tsx';
import { formatList, plural, sumOf } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Failure } from '../ui/states.tsx';
import { MEASURES } from './measures.tsx';
import type { Selection } from './use-selection.ts';

interface SelectionProps {
  selection: Selection;
  load?: SlotLoad;
  preview: { isPending: boolean; error: Error | null };
  onMove: (node: string) => void;
}

function describe(slots: number[], { cluster, table }: OpenCluster, load?: SlotLoad): string {
  if (slots.length === 0) return 'Nothing is selected.';
  const subject = slots.length === 1 ? `Slot ${slots[0]}` : plural(slots.length, 'slot');
  const owners = formatList([...new Set(slots.map((slot) => table[slot]!))]);
  const homes = homesOf(cluster.keyMapping).filter(({ slot }) => slots.includes(slot));
  const place = `${subject} on ${owners}${homes.length > 0 ? `, with ${formatList(homes.map(homeName))}` : ''}`;
  if (!load) return place;
  const amounts = Object.values(MEASURES).map(({ field, format }) =>
    format(sumOf(slots, (slot) => load[field][slot] ?? 0)),
  );
  return `${place}: about ${formatList(amounts)}`;
}

export function SelectionCard({ selection, load, preview, onMove }: SelectionProps) {
  const open = useCluster();
  const isAdmin = useIsAdmin();
  return (
    <Card title={isAdmin ? 'Select and move' : 'Select'}>
      <Form className="selection" onSubmit={(form) => isAdmin && onMove(textOf(form, 'to'))}>
        <Field
          label="Selected slots"
          placeholder="0-99, 512"
          required
          value={selection.text}
          onChange={(event) => selection.keep(event.target.value)}
          hint={describe(selection.slots, open, load)}
          problem={selection.problem}
        />
        {isAdmin && (
          <div className="inline-fields">
            <Select label="Move to" name="to" required>
              <option value="">Choose a node</option>
              {optionsOf(open.map.nodes.map((node) => node.id))}
            </Select>
            <Submit inactive={preview.isPending}>Preview</Submit>
          </div>
        )}
      </Form>
      <Failure error={preview.error} />
    </Card>
  );
}
