import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import { expect, test } from 'vitest';
import { COORDINATOR_BUGS } from './coordinator-bugs.ts';
import { patch } from './copy.ts';
import { SDK_BUGS, SDK_BUNDLE } from './sdk-bugs.ts';

test.each([
  ...Object.entries(COORDINATOR_BUGS).map((bug) => [...bug, SLOTWISE_BIN]),
  ...Object.entries(SDK_BUGS).map((bug) => [...bug, SDK_BUNDLE]),
])('the bug "%s" can still be planted', (_, replacements, entry) => {
  expect(() => patch(entry, replacements)).not.toThrow();
});

test('a bug whose code is gone is refused', () => {
  expect(() => patch(SDK_BUNDLE, [['no such code', '']])).toThrow(/0 times/);
});
