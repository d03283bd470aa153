import { type ComponentProps, type ReactNode, useId, useState } from 'react';
import { useDraft, useDraftControl } from './draft.tsx';

export const textOf = (form: FormData, name: string) => ((form.get(name) as string | null) ?? '').trim();

/** A field's number, or undefined where it was left empty. */
export const numberOf = (form: FormData, name: string) => (textOf(form, name) ? Number(textOf(form, name)) : undefined);

interface FormProps {
  className?: string;
  /** `clear` empties the form and its draft, for when what was entered has been used. */
  onSubmit: (form: FormData, clear: () => void) => void;
  children: ReactNode;
}

export function Form(props: FormProps) {
  const draft = useDraft();
  const [timesCleared, setTimesCleared] = useState(0);
  const clear = () => {
    draft?.clear();
    setTimesCleared(timesCleared + 1);
  };
  return (
    <form
      key={timesCleared}
      className={props.className ?? 'stack'}
      onSubmit={(event) => {
        event.preventDefault();
        props.onSubmit(new FormData(event.currentTarget), clear);
      }}
    >
      {props.children}
    </form>
  );
}

interface ButtonProps extends ComponentProps<'button'> {
  /** Makes the button do nothing. Unlike `disabled`, this lets it keep the keyboard's focus. */
  inactive?: boolean;
  /** Each of several quick clicks counts, as when turning pages. Otherwise a double click acts once. */
  repeats?: boolean;
}

export function Button({ inactive, repeats, className = '', onClick, ...rest }: ButtonProps) {
  return (
    <button
      type="button"
      className={`button ${className}`}
      aria-disabled={inactive}
      onClick={(event) => (inactive || (event.detail > 1 && !repeats) ? event.preventDefault() : onClick?.(event))}
      {...rest}
    />
  );
}

export function Submit(props: ComponentProps<typeof Button>) {
  return <Button type="submit" className="primary" {...props} />;
}

interface Labelled {
  label: ReactNode;
  hint?: ReactNode;
  /** What is wrong with the value. It takes the hint's place. */
  problem?: string;
}

interface ControlProps {
  id: string;
  'aria-describedby': string | undefined;
  'aria-invalid': boolean;
}

function LabelledControl({
  label,
  hint,
  problem,
  control,
}: Labelled & { control: (props: ControlProps) => ReactNode }) {
  const id = useId();
  const note = problem ?? hint;
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {control({ id, 'aria-describedby': note ? `${id}-note` : undefined, 'aria-invalid': problem !== undefined })}
      {note && (
        <p id={`${id}-note`} className={problem ? 'hint problem' : 'hint'} aria-live="polite">
          {note}
        </p>
      )}
    </div>
  );
}

const VERBATIM = { autoComplete: 'off', autoCapitalize: 'off', spellCheck: false };

export function Field({ label, hint, problem, ...input }: Labelled & ComponentProps<'input'>) {
  const kept = useDraftControl(input);
  return (
    <LabelledControl
      {...{ label, hint, problem }}
      control={(props) => <input {...VERBATIM} {...props} {...input} {...kept} />}
    />
  );
}

export function TextArea({ label, hint, ...area }: Labelled & ComponentProps<'textarea'>) {
  const kept = useDraftControl(area);
  return (
    <LabelledControl
      {...{ label, hint }}
      control={(props) => <textarea rows={5} {...VERBATIM} {...props} {...area} {...kept} />}
    />
  );
}

export function Select({ label, hint, ...select }: Labelled & ComponentProps<'select'>) {
  const kept = useDraftControl(select);
  return <LabelledControl {...{ label, hint }} control={(props) => <select {...props} {...select} {...kept} />} />;
}

export const optionsOf = (values: readonly string[]) =>
  values.map((value) => (
    <option key={value} value={value}>
      {value}
    </option>
  ));

export interface Choice {
  title: string;
  about: string;
}

interface ChoicesProps<Value> {
  label: string;
  name: string;
  choices: Record<Value & string, Choice>;
  value: Value;
  onChange: (value: Value) => void;
}

/** Radio buttons, each with a sentence that says what it means. */
export function Choices<Value extends string>({ label, name, choices, value, onChange }: ChoicesProps<Value>) {
  return (
    <div className="choices" role="radiogroup" aria-label={label}>
      {Object.entries<Choice>(choices).map(([choice, { title, about }]) => (
        <label key={choice} className="choice">
          <input
            type="radio"
            name={name}
            value={choice}
            checked={choice === value}
            onChange={() => onChange(choice as Value)}
          />
          <span>
            <strong>{title}</strong>
            <span className="hint">{about}</span>
          </span>
        </label>
      ))}
    </div>
  );
}

interface SegmentsProps<Value> {
  label: string;
  options: Partial<Record<Value & string, string>>;
  value: Value;
  onChange: (value: Value) => void;
}

/** A switch between a few views of one thing. */
export function Segments<Value extends string>({ label, options, value, onChange }: SegmentsProps<Value>) {
  return (
    <div className="segments" role="group" aria-label={label}>
      {(Object.keys(options) as Value[]).map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {options[option]}
        </button>
      ))}
    </div>
  );
}

/** Returns the option that the URL asks for, or the first option if there is no such one. */
export function optionOrFirst<Value extends string>(options: Partial<Record<Value, unknown>>, wanted?: string): Value {
  const values = Object.keys(options) as Value[];
  return values.find((value) => value === wanted) ?? values[0]!;
}
