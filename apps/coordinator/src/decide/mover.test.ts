import { expect, test } from 'vitest';
import { decideMover } from './mover.ts';

const GB = 2 ** 30;
const ROOMY = {
  ...{ node: 'n1', refusal: undefined, hasKnownFormat: true, countsReplicas: false, evictingTarget: undefined },
  ...{ usedBytes: 3 * GB, maxmemory: 4 * GB, hostPeakBytes: 6 * GB, hostBytes: 6 * GB },
};

test.for([
  [{}, 'stream', 'memory to fork'],
  [{ maxmemory: 0, hostBytes: 0 }, 'stream', 'memory to fork'],
  [{ usedBytes: 3 * GB + 1 }, 'scan', 'too full to fork'],
  [{ hostPeakBytes: 6 * GB + 1 }, 'scan', 'could bring its host to'],
  [{ hasKnownFormat: false }, 'scan', 'snapshot format is newer'],
  [{ hasModuleKeys: true }, 'scan', 'Keys of a module'],
  [{ evictingTarget: 'n2' }, 'scan', 'Node n2 evicts keys'],
] as const)('a source with %o gets the %s', ([facts, mover, reason]) => {
  expect(decideMover({ ...ROOMY, ...facts })).toEqual({ node: 'n1', mover, reason: expect.stringContaining(reason) });
});
