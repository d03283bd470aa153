import { BaseSequencer } from 'vitest/node';

/** Test files that run far longer than their size suggests. */
const LONG = /\/test\/(faults\/(?!checker)|packaging\/|simulation\/|demo\/|browser\/)/;

/** With no earlier run to go by, Vitest starts the smallest files last, and one of these would then run on alone. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => (LONG.test(moduleId) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}
