import { CorruptDataError } from './errors.ts';

/** Three bytes of LZF stand for 264 at most. */
const MOST_EXPANSION = 88;

/** Expands LZF, in which each run is either literal bytes or a reference back into the output. */
export function expandLzf(input: Buffer, length: number): Buffer {
  if (length > input.length * MOST_EXPANSION) throw new CorruptDataError('a compressed string claims too much');
  const output = Buffer.allocUnsafe(length);
  let [from, to] = [0, 0];
  while (from < input.length && to <= length) {
    const control = input[from++]!;
    if (control < 32) {
      for (let left = control + 1; left > 0; left--) output[to++] = input[from++]!;
      continue;
    }
    let left = (control >> 5) + 2;
    if (left === 9) left += input[from++]!;
    let earlier = to - ((control & 31) << 8) - input[from++]! - 1;
    if (!(earlier >= 0)) throw new CorruptDataError('a compressed string refers to bytes before its start');
    for (; left > 0; left--) output[to++] = output[earlier++]!;
  }
  if (from !== input.length || to !== length) throw new CorruptDataError('a compressed string has the wrong length');
  return output;
}
