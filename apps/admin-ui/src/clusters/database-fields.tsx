import { parseDatabase, type Spread } from '@slotwise/placement';
import { Plus } from 'lucide-react';
import { patternsIn } from '../groups/patterns.tsx';
import { useDraftState } from '../ui/draft.tsx';
import { Button, Field, TextArea, textOf } from '../ui/form.tsx';

/** The databases that the form lists, or undefined if it leaves them to the coordinator. It throws on a bad number. */
export function spreadIn(form: FormData): Spread | undefined {
  const spread: Spread = {};
  for (let row = 0; form.has(`db-${row}`); row++) {
    const [number, patterns] = [textOf(form, `db-${row}`), patternsIn(textOf(form, `spread-${row}`))];
    if (!number && patterns.length === 0) continue;
    const db = parseDatabase(number);
    if (spread[db]) throw new Error(`Database ${db} is given twice.`);
    spread[db] = patterns;
  }
  return Object.keys(spread).length > 0 ? spread : undefined;
}

export function DatabaseFields() {
  const [rows, setRows] = useDraftState('databases', 0);
  return (
    <>
      {Array.from({ length: rows }, (_, row) => (
        <div key={row} className="halves" role="group" aria-label={`Database row ${row + 1}`}>
          <Field label="Database number" hint="A row that is left empty does not count." name={`db-${row}`} />
          <TextArea
            label="Patterns to spread"
            hint="One a line, or * for every key. With none, it stays whole."
            name={`spread-${row}`}
            rows={2}
          />
        </div>
      ))}
      <div className="row">
        <Button repeats onClick={() => setRows(rows + 1)}>
          <Plus /> Add a database
        </Button>
      </div>
    </>
  );
}
