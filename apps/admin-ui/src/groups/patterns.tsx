import { keyText } from '@slotwise/protocol';
import { useRef } from 'react';
import { useDraftState } from '../ui/draft.tsx';
import { Button, Field, Form, Submit, TextArea } from '../ui/form.tsx';

/** Patterns are typed one a line, since a key may have spaces and commas. */
export const patternsIn = (text: string): string[] => text.split('\n').filter((line) => line.trim());

export function Patterns({ patterns }: { patterns: readonly string[] }) {
  return patterns.map((pattern) => (
    <div key={pattern}>
      <code className="key">{keyText(pattern)}</code>
    </div>
  ));
}

/** What is typed for one group or database. `edit` fills the form in with a present one. */
export function usePatternDraft() {
  const [name, setName] = useDraftState('name', '');
  const [text, setText] = useDraftState('patterns', '');
  const area = useRef<HTMLTextAreaElement>(null);
  const fill = (name: string, patterns: readonly string[]) => {
    setName(name);
    setText(patterns.join('\n'));
  };
  const edit = (name: string, patterns: readonly string[]) => {
    fill(name, patterns);
    area.current?.focus();
  };
  return { name, setName, text, setText, area, edit, clear: () => fill('', []) };
}

interface PatternFormProps {
  draft: ReturnType<typeof usePatternDraft>;
  name: { label: string; hint: string; problem?: string };
  patterns: { label: string; hint: string; required?: boolean };
  verb: string;
  isPending: boolean;
  onSubmit: (patterns: string[]) => void;
}

export function PatternForm({ draft, name, patterns, verb, isPending, onSubmit }: PatternFormProps) {
  const { area, text, setName, setText } = draft;
  return (
    <Form onSubmit={() => onSubmit(patternsIn(text))}>
      <div className="halves">
        <Field {...name} required value={draft.name} onChange={({ target }) => setName(target.value)} />
        <TextArea {...patterns} ref={area} rows={2} value={text} onChange={({ target }) => setText(target.value)} />
      </div>
      <div className="row end">
        <Submit inactive={isPending || name.problem !== undefined}>{verb}</Submit>
      </div>
    </Form>
  );
}

export function EditButton({ what, onClick }: { what: string; onClick: () => void }) {
  return (
    <Button className="quiet" aria-label={`Edit ${what}`} onClick={onClick}>
      Edit
    </Button>
  );
}
