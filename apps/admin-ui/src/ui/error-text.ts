import { type Needs, SlotwiseError, wordingOf } from '@slotwise/protocol';
import { withLocalTimes } from './format.ts';

const WORDS: Record<string, string> = { strays: 'choose below', removeNodes: 'Plan › Remove a node' };

const asControl = ({ field }: Needs) => WORDS[field] ?? 'confirm below';

/** An error's message for someone who filled in a form, and never saw the request. */
export function errorText(error: Error): string {
  const failed = error instanceof SlotwiseError && error.checks?.filter(({ verdict }) => verdict === 'fail');
  return withLocalTimes(failed ? failed.map(({ message }) => message).join('\n') : wordingOf(error, asControl));
}
