// The order in which test files run. A fault test keeps clients busy for as long as it lasts, so it costs twice as much
// when it has to share the processors. The fault files therefore run one after another, beside work that gives way.
import { BaseSequencer } from 'vitest/node';

const FIRST = [
  /\/test\/(packaging\/command|simulation\/)/,
  /\/test\/faults\/\w+\.test/,
  /\/test\/faults\/replicas\//,
  // With no earlier run to go by, Vitest starts the smallest files last, and one of these would then run on alone.
  /\/test\/(packaging|demo|browser)\//,
  /./,
];

export class CheapestOrder extends BaseSequencer {
  async sort(files) {
    const rank = ({ moduleId }) => FIRST.findIndex((pattern) => pattern.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}
