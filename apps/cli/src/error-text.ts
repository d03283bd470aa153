import { withFieldsInWords } from '@slotwise/protocol';

/** Rewrites the coordinator's advice, which names REST fields, to name command-line options instead. */
const FIELDS_AS_OPTIONS: [RegExp, string][] = [
  [/\bgive acceptLossOf: /, 'give --accept-loss-of '],
  [/\bgive acceptDataOf: /, 'give --accept-data-of '],
  [/\bgive accept: /, 'give --accept '],
  [/\bstrays: (?=restore-missing|delete)/g, '--strays '],
  [/\bgive keyBytes: /, 'give --key-bytes '],
  [/\bgive force\b/, 'give --force'],
  [/\bgive unreachable=skip\b/, 'give --skip-unreachable'],
  [/\bA plan with removeNodes\b/, '`slotwise node remove`'],
  [/\bin addNodes or addSpares\b/, 'with --add or --add-spare'],
  [/\bin removeNodes\b/, 'in --remove'],
];

export const inCommandLineTerms = (message: string): string =>
  FIELDS_AS_OPTIONS.reduce((text, [field, option]) => text.replace(field, option), withFieldsInWords(message));
