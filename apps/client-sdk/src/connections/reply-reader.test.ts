import fc from 'fast-check';
import { ReplyError } from 'ioredis';
import { expect, test } from 'vitest';
import { createReplyReader } from './reply-reader.ts';

const STREAM = Buffer.from(
  [
    '+OK\r\n',
    '$5\r\né\r\n!\r\n',
    '$2\r\né\r\n',
    ':-12\r\n',
    '$-1\r\n',
    '-NOPERM no\r\n',
    '>2\r\n$10\r\ninvalidate\r\n_\r\n',
    '*3\r\n$0\r\n\r\n-ERR inner\r\n*-1\r\n',
    '*2\r\n+QUEUED\r\n*1\r\n$1\r\nx\r\n',
  ].join(''),
);
const BINARY_REPLIES = [2, 7];

function read(cuts, stringNumbers = false) {
  const replies = [];
  const pushes = [];
  const sink = {
    wantsBuffers: () => BINARY_REPLIES.includes(replies.length),
    reply: (value) => replies.push(value),
    errorReply: (error) => replies.push({ error }),
    pushed: (message) => pushes.push(message),
  };
  const write = createReplyReader(sink, stringNumbers);
  const edges = [0, ...cuts.toSorted((a, b) => a - b), STREAM.length];
  for (let i = 1; i < edges.length; i++) write(Buffer.from(STREAM.subarray(edges[i - 1], edges[i])));
  return { replies, pushes };
}

test("ioredis's decoder gives each reply at once, as text or bytes as asked, however the stream is cut", () => {
  const errorOf = (message) => expect.objectContaining({ message });
  const cuts = fc.uniqueArray(fc.integer({ min: 1, max: STREAM.length - 1 }), { maxLength: 40 });
  fc.assert(
    fc.property(cuts, (at) => {
      expect(read(at)).toEqual({
        replies: [
          'OK',
          'é\r\n!',
          Buffer.from('é'),
          -12,
          null,
          { error: errorOf('NOPERM no') },
          ['', errorOf('ERR inner'), null],
          [Buffer.from('QUEUED'), [Buffer.from('x')]],
        ],
        pushes: [[Buffer.from('invalidate'), null]],
      });
    }),
    { seed: 1, numRuns: 500 },
  );
});

test("errors are ioredis's ReplyError, and integers can be had as strings", () => {
  const { replies } = read([], true);
  expect(replies[5].error).toBeInstanceOf(ReplyError);
  expect(replies[3]).toBe('-12');
});

test('bytes that are not RESP throw', () => {
  expect(() => createReplyReader({ wantsBuffers: () => false }, false)(Buffer.from('HTTP/1.1 400'))).toThrow();
});
