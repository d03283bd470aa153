import { expect, test } from 'vitest';
import { lossDuringCopy } from './data-intact.ts';
import { decideMover } from './mover.ts';
import { decideAfterStreamFailure } from './stream-failure.ts';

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

test.for([
  [{ kind: 'unsupported' }, 'fail', undefined],
  [{ kind: 'unfit' }, 'scan', undefined],
  [{ kind: 'module' }, 'scan', undefined],
  [{ kind: 'refused' }, 'scan', undefined],
  [{ kind: 'unknown-format' }, 'scan', undefined],
  [{ kind: 'spool-full' }, 'scan', undefined],
  [{ kind: 'spool-full', isPaused: true }, 'stream', undefined],
  [{ kind: 'corrupt' }, 'stream', true],
  [{ kind: 'corrupt', hasFailedBefore: true }, 'scan', true],
  [{ kind: 'link-broken' }, 'stream', true],
  [{ kind: 'link-broken', hasFailedBefore: true }, 'scan', true],
  [{ kind: 'link-broken', hasFailedBefore: true, answers: false }, 'stream', undefined],
] as const)('after a stream fails with %o, the next step is %s', ([facts, next, counts]) => {
  const usual = { node: 'n1', cause: 'why', isPaused: false, hasFailedBefore: false, answers: true };
  const verdict = decideAfterStreamFailure({ ...usual, ...facts });
  expect([verdict.next, verdict.counts]).toEqual([next, counts]);
});

test.for([
  ['target', 'store', {}, undefined],
  ['source', 'store', { identity: 'run replica' }, false],
  ['target', 'cache', { identity: 'another master' }, false],
  ['target', 'store', { evictedKeys: 4 }, true],
  ['target', 'cache', { evictedKeys: 4 }, undefined],
  ['source', 'store', { evictedKeys: 4 }, undefined],
] as const)('on the %s of a %s, %o is a loss that is fatal: %s', ([end, purpose, change, isFatal]) => {
  const then = { identity: 'run master', evictedKeys: 3 };
  expect(lossDuringCopy({ node: 'n1', end, purpose, then, now: { ...then, ...change } })?.isFatal).toBe(isFatal);
});
