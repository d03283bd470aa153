import { withFieldsInWords } from '@slotwise/protocol';
import { withLocalTimes } from './format.ts';

/** The coordinator's advice names fields of a request. Here a dialog asks for them, or a screen does the job. */
const IN_CONSOLE_TERMS: [RegExp, string][] = [
  [/\bgive (acceptLossOf|acceptDataOf): \S+\.(?= |$)/, 'confirm below.'],
  [/ Give strays: .*/, ' Choose below what becomes of them.'],
  [/\bgive unreachable=skip\b/, 'confirm below'],
  [/\bA plan with removeNodes\b/, 'Plan › Remove a node'],
];

/** An error's message for someone who filled in a form, and never saw the request. */
export const explain = ({ message }: Error): string =>
  IN_CONSOLE_TERMS.reduce(
    (text, [field, words]) => text.replace(field, words),
    withLocalTimes(withFieldsInWords(message)),
  );
