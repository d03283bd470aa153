import fc from 'fast-check';
import { ReplyError } from 'ioredis';
import { expect, test } from 'vitest';
import { createReplyDecoder, INBOX } from './reply-decoder.ts';

const LONG = ['a'.repeat(3000), 'é'.repeat(3000)];
const errorOf = (message) => expect.objectContaining({ message });

/** The bytes of a reply, whether it is wanted as Buffers, and what it decodes to. */
const REPLIES = [
  ['+OK\r\n', false, 'OK'],
  ['$5\r\né\r\n!\r\n', false, 'é\r\n!'],
  ['$2\r\né\r\n', true, Buffer.from('é')],
  ['+OK\r\n', true, Buffer.from('OK')],
  [':-12\r\n', false, -12],
  ['$-1\r\n', false, null],
  ['-NOPERM no\r\n', true, { error: errorOf('NOPERM no') }],
  ['*3\r\n$0\r\n\r\n-ERR inner\r\n*-1\r\n', false, ['', errorOf('ERR inner'), null]],
  ['*2\r\n+QUEUED\r\n*1\r\n$1\r\nx\r\n', true, [Buffer.from('QUEUED'), [Buffer.from('x')]]],
  ...LONG.map((text) => [`$${Buffer.byteLength(text)}\r\n${text}\r\n`, false, text]),
];
const BYTES = REPLIES.map(([bytes]) => bytes).join('');

function readerOf({ hearsPushes = false, stringNumbers = false } = {}) {
  const replies = [];
  const pushes = [];
  const sink = {
    hearsPushes,
    wantsBuffers: () => REPLIES[replies.length]?.[1],
    reply: (value) => replies.push(value),
    errorReply: (error) => replies.push({ error }),
    pushed: (message) => pushes.push(message),
  };
  const read = createReplyDecoder(sink, stringNumbers);
  const feed = (bytes) => {
    read(INBOX, Buffer.from(bytes).copy(INBOX));
    INBOX.fill('?', 0, bytes.length);
  };
  return { replies, pushes, feed };
}

test('each reply comes as text or bytes as asked, however two streams are cut and interleaved', () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 12 }), { maxLength: 60 });
  const decodes = (plainSizes, pushedSizes) => {
    const streams = [
      { ...readerOf(), sizes: plainSizes, rest: Buffer.from(BYTES) },
      { ...readerOf({ hearsPushes: true }), sizes: pushedSizes, rest: Buffer.from(`>2\r\n$2\r\nOK\r\n_\r\n${BYTES}`) },
    ];
    for (let turn = 0; streams.some(({ rest }) => rest.length > 0); turn++) {
      for (const stream of streams.filter(({ rest }) => rest.length > 0)) {
        const size = stream.sizes[turn] ?? 5000;
        stream.feed(stream.rest.subarray(0, size));
        stream.rest = stream.rest.subarray(size);
      }
    }
    for (const { replies } of streams) expect(replies).toEqual(REPLIES.map(([, , value]) => value));
    expect(streams[1].pushes).toEqual([[Buffer.from('OK'), null]]);
  };
  fc.assert(fc.property(sizes, sizes, decodes), { seed: 1, numRuns: 500 });
});

test('large values that arrive in parts on two connections keep their own bytes', () => {
  const readers = [readerOf(), readerOf()];
  const sizes = [100_000, 3_000_000, 1_000_000];
  const valueOf = (size, reader) => Buffer.alloc(size, `reader ${reader}, size ${size}.`).toString();
  const values = readers.map((_, reader) => sizes.map((size) => valueOf(size, reader)));
  const streams = values.map((own) => Buffer.from(own.map((value) => `$${value.length}\r\n${value}\r\n`).join('')));
  for (let at = 0; at < streams[0].length; at += 70_001) {
    for (const [index, { feed }] of readers.entries()) feed(streams[index].subarray(at, at + 70_001));
  }
  const isRight = readers.flatMap(({ replies }, reader) =>
    replies.map((reply, i) => String(reply) === values[reader][i]),
  );
  expect(isRight).toEqual([true, true, true, true, true, true]);
});

test("errors are ioredis's ReplyError, and integers can be had as strings", () => {
  const { replies, feed } = readerOf({ stringNumbers: true });
  feed(BYTES);
  expect(replies[6].error).toBeInstanceOf(ReplyError);
  expect(replies.slice(-2)).toEqual(LONG);
  expect(replies[4]).toBe('-12');
});

test('bytes that are not RESP throw', () => {
  expect(() => readerOf().feed('HTTP/1.1 400')).toThrow();
});
