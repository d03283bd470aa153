import fc from 'fast-check';
import { expect, test } from 'vitest';
import { idOf } from './argument.ts';
import { ProtocolError } from './frame-scanner.ts';
import { RequestReader } from './request-reader.ts';

const RUNS = { seed: 1, numRuns: 500 };

const word = fc.oneof(
  { weight: 20, arbitrary: fc.string({ unit: fc.constantFrom(...'\r\n$*-01a \xff\0'), maxLength: 20 }) },
  { weight: 1, arbitrary: fc.constantFrom('a', '\xe9').map((letter) => letter.repeat(9000)) },
);
const request = fc
  .tuple(fc.constantFrom('GET', 'set', 'Del'), fc.array(word, { maxLength: 4 }))
  .map((parts) => parts.flat());
const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 9000 })), { maxLength: 100 });

const encode = (words) => `*${words.length}\r\n${words.map((each) => `$${each.length}\r\n${each}\r\n`).join('')}`;
const inUpperCase = ([name, ...args]) => [name.toUpperCase(), ...args];

/** The words of each request in the text, and then the error, if there is one. At most `pace` are read after a piece. */
function readAll(text, sizes = [], pace = Infinity) {
  const reader = new RequestReader({ bytes: 100_000, words: 10 });
  const seen = [];
  const forwarded = [];
  const readSome = (most) => {
    for (let count = 0; count < most && reader.next(); count++) {
      const args = reader.args().map(idOf);
      seen.push([reader.command.spelling, ...args]);
      if (reader.canForward) forwarded.push({ encoded: reader.encoded, first: reader.firstArgument, args });
    }
  };
  try {
    for (let at = 0, turn = 0; at < text.length; at += sizes[turn++] ?? Infinity) {
      const chunk = Buffer.from(text.slice(at, at + (sizes[turn] ?? Infinity)), 'latin1');
      reader.push(chunk, chunk.length);
      readSome(pace);
      reader.keep();
      chunk.fill(0);
    }
    readSome(Infinity);
  } catch (error) {
    expect(error).toBeInstanceOf(ProtocolError);
    seen.push(error.message);
  }
  // Whatever is passed on to a node is a frame in the one form that Redis accepts, and later bytes have not changed it.
  for (const { encoded, first, args } of forwarded) {
    const frame = encoded.toString('latin1');
    const [, length, rest] = /^\*\d+\r\n\$(\d+)\r\n(.*)$/s.exec(frame);
    expect(frame).toBe(encode([rest.slice(0, Number(length)), ...args]));
    expect(idOf(first)).toBe(args[0]);
  }
  return seen;
}

test('reads every request, wherever the bytes are cut and however far its reader lags', () => {
  const reads = (requests, sizes, pace) =>
    void expect(readAll(requests.map(encode).join(''), sizes, pace)).toEqual(requests.map(inUpperCase));
  fc.assert(fc.property(fc.array(request), cuts, fc.constantFrom(0, 1, Infinity), reads), RUNS);
});

test('damaged bytes give the same requests or the same error, wherever they are cut', () => {
  const agrees = (requests, place, junk, sizes) => {
    const whole = requests.map(encode).join('');
    const damaged = whole.slice(0, place % whole.length) + junk + whole.slice((place % whole.length) + 1);
    expect(readAll(damaged, sizes)).toEqual(readAll(damaged));
  };
  fc.assert(fc.property(fc.array(request, { minLength: 1 }), fc.nat(), word, cuts, agrees), RUNS);
});

test.each([
  ['*1\r\n*1\r\n', "expected '$', got '*'"],
  ['*1\r\n$-1\r\n', 'invalid bulk length'],
  ['*1\r\n$04\r\nPING\r\n', 'invalid bulk length'],
  ['*1\r\n$\r\n', 'invalid bulk length'],
  ['*99999999999', 'invalid multibulk length'],
  ['*1\r\n$1\r\nPING\r\n', 'a string is longer than its length says'],
  ['*11\r\n', 'a request has at most 10 words'],
  ['*1\r\n$100000\r\n', 'a request has at most 100000 bytes'],
  ['get "key\n', 'unbalanced quotes in request'],
  ['get "a"b\n', 'unbalanced quotes in request'],
])('refuses %j without waiting for more', (text, message) => {
  expect(readAll(text)).toEqual([message]);
});

test('reads lines as Redis does, and refuses an endless one', () => {
  const text = `\r\n*0\r\n  set\tk "a \\"b\\"\\n\\xff" 'it\\'s \\n' x"y z" ""\r\nping\n`;
  expect(readAll(text, [3, 5, 8])).toEqual([['SET', 'k', 'a "b"\n\xff', "it's \\n", 'xy z', ''], ['PING']]);
  expect(readAll('a'.repeat(70_000))).toEqual(['a line has at most 65536 bytes']);
});
