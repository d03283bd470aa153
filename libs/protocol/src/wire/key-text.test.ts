import fc from 'fast-check';
import { expect, test } from 'vitest';
import { escapedKeyBytes, keyText } from './key-text.ts';

test('a binary key is read back from its text', () => {
  const binaryKeys = fc.uint8Array().map((bytes) => Uint8Array.of(0xff, ...bytes));
  fc.assert(
    fc.property(binaryKeys, (key) => void expect(escapedKeyBytes(keyText(key))).toEqual(key)),
    { seed: 1 },
  );
  expect(escapedKeyBytes('\\xFF')).toEqual(Uint8Array.of(0xff));
});

test.for(['plain', 'C:\\x41', 'ü\\xff', 'a\\b'])('%s is text, since no bytes are printed so', (text) => {
  expect(escapedKeyBytes(text)).toBeUndefined();
});
