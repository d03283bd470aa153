import { type Needs, wordingOf } from '@slotwise/protocol';

/** Every other field has an option of the same name. */
const WORDS: Record<string, string> = {
  unreachable: 'give --skip-unreachable',
  addNodes: 'name it with --add or --add-spare',
  removeNodes: '`slotwise node remove`',
};

const asOption = ({ field, value }: Needs) =>
  WORDS[field] ?? `give --${field.replace(/[A-Z]/g, '-$&').toLowerCase()}${value ? ` ${value}` : ''}`;

/** An error's message, with command-line options in place of a request's fields. */
export const inCommandLineTerms = (error: unknown): string => wordingOf(error, asOption);
