import { withFieldsInWords } from '@slotwise/protocol';
import { withLocalTimes } from './format.ts';

/** The coordinator's errors name fields of a REST request. These rules name the console's controls instead. */
const IN_CONSOLE_TERMS: [RegExp, string][] = [
  [/\bgive (acceptLossOf|acceptDataOf): \S+\.(?= |$)/, 'confirm below.'],
  [/\sTo take the risk and go ahead, give accept: .*/, ''],
  [/ Give strays: .*/, ' Choose below what becomes of them.'],
  [/\bgive unreachable=skip\b/, 'confirm below'],
  [/\bA plan with removeNodes\b/, 'Plan › Remove a node'],
];

/** Rewrites an error's message for someone who filled in a form, and never saw the request. */
export const errorText = ({ message }: Error): string =>
  IN_CONSOLE_TERMS.reduce(
    (text, [field, words]) => text.replace(field, words),
    withLocalTimes(withFieldsInWords(message)),
  );
