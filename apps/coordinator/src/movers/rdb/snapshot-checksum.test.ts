import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { appendCrc64 } from './crc64.ts';
import { SnapshotChecksum } from './snapshot-checksum.ts';

const snapshotOf = (length) =>
  appendCrc64(
    createHash('shake256', { outputLength: length + 8 })
      .update(String(length))
      .digest(),
    length,
  );

test('the checksum is the one that Redis uses', () => {
  expect(appendCrc64(Buffer.from('123456789........'), 9).readBigUInt64LE(9)).toBe(0xe9c6d914c4b8d9can);
});

test('snapshots of any length are checked side by side, and one changed bit anywhere is found', () => {
  const lengths = fc.oneof(fc.nat(400_000), fc.constantFrom(0, 65_527, 65_528, 65_529));
  const isChecked = fc.property(
    lengths,
    fc.nat(),
    fc.integer({ min: 999, max: 200_000 }),
    (length, bit, pieceBytes) => {
      const [whole, changed] = [snapshotOf(length), snapshotOf(length)];
      changed[(bit >> 3) % changed.length] ^= 1 << (bit & 7);
      const checksums = [new SnapshotChecksum(), new SnapshotChecksum()];
      for (let at = 0; at < whole.length; at += pieceBytes) {
        for (const [index, bytes] of [whole, changed].entries()) {
          checksums[index].add(bytes.subarray(at), Math.min(pieceBytes, bytes.length - at));
        }
      }
      expect(checksums.map((checksum) => checksum.isRight())).toEqual([true, false]);
    },
  );
  fc.assert(isChecked, { seed: 1, numRuns: 60 });
});
