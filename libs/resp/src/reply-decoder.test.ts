import fc from 'fast-check';
import { ReplyError } from 'ioredis';
import { expect, test } from 'vitest';
import { FrameScanner, ProtocolError } from './frame-scanner.ts';
import { INBOX, ReplyDecoder } from './reply-decoder.ts';

const bytesOf = (...parts) => Buffer.concat(parts.flat().map((part) => Buffer.from(part)));
const line = (type, text) => `${type}${text}\r\n`;
const inForm = (bytes) => (asBuffers) => (asBuffers ? Buffer.from(bytes) : Buffer.from(bytes).toString());

const contents = fc
  .oneof(
    { weight: 4, arbitrary: fc.string({ maxLength: 16 }) },
    fc.string({ unit: 'grapheme', maxLength: 8 }),
    fc.uint8Array({ maxLength: 20 }),
    fc.constantFrom('\r\n', 'OK', '\uFFFD', 'a'.repeat(5000), 'é'.repeat(3000)),
  )
  .map((content) => Buffer.from(content));

/** A reply of any type: its `bytes`, and the `value` that it decodes to as text or as Buffers. */
const { reply: anyReply } = fc.letrec((tie) => ({
  scalar: fc.oneof(
    {
      weight: 4,
      arbitrary: contents.map((text) => ({
        bytes: bytesOf(line('$', text.length), text, '\r\n'),
        value: inForm(text),
      })),
    },
    contents.map((text) => ({ bytes: bytesOf(line('=', text.length + 4), 'txt:', text, '\r\n'), value: inForm(text) })),
    fc
      .constantFrom('+OK', '+', '+QUEUED', '+12 é', ',-1.5', ',inf', '(123456789012345678901')
      .map((text) => ({ bytes: bytesOf(text, '\r\n'), value: inForm(text.slice(1)) })),
    fc
      .oneof(fc.nat(), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n))
      .map((n) => ({ bytes: bytesOf(line(':', n)), value: () => Number(n) })),
    fc
      .constantFrom(['$-1', null], ['*-1', null], ['_', null], ['#t', 1], ['#f', 0])
      .map(([text, value]) => ({ bytes: bytesOf(text, '\r\n'), value: () => value })),
    fc
      .constantFrom('-ERR é', '!6\r\nERR é')
      .map((text) => ({ bytes: bytesOf(text, '\r\n'), value: () => new ReplyError('ERR é') })),
  ),
  list: fc.tuple(fc.constantFrom(...'*~%'), fc.array(tie('reply'), { maxLength: 6 })).map(([type, some]) => {
    const items = type === '%' ? [...some, ...some] : some;
    return {
      bytes: bytesOf(
        line(type, some.length),
        items.map(({ bytes }) => bytes),
      ),
      value: (asBuffers) => items.map(({ value }) => value(asBuffers)),
    };
  }),
  annotated: tie('scalar').map(({ bytes, value }) => ({ bytes: bytesOf('|1\r\n+ttl\r\n:1\r\n', bytes), value })),
  reply: fc.oneof({ maxDepth: 3 }, tie('scalar'), tie('list'), tie('annotated')),
}));

const chunkSizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 1, max: 9000 })), {
  minLength: 1,
});

function decoderOf({ forms = [], stringNumbers = false } = {}) {
  const [replies, pushes] = [[], []];
  const sink = {
    wantsBuffers: () => forms[replies.length] ?? false,
    reply: (value) => replies.push(value),
    errorReply: (error) => replies.push(error),
    pushed: (message) => pushes.push(message),
  };
  const decoder = new ReplyDecoder(sink, stringNumbers);
  /** The inbox is overwritten after each chunk, as another socket would do. */
  const feed = (bytes, sizes = [INBOX.length]) => {
    for (let at = 0, turn = 0; at < bytes.length; turn++) {
      const length = bytes.copy(INBOX, 0, at, at + sizes[turn % sizes.length]);
      decoder.write(INBOX, length);
      INBOX.fill('\r\n', 0, length + 4);
      at += length;
    }
  };
  return { replies, pushes, feed };
}

/** Deep equality in vitest takes milliseconds for each long Buffer. */
const comparable = (value) =>
  Array.isArray(value) ? value.map(comparable) : Buffer.isBuffer(value) ? { hex: value.toString('hex') } : value;

test('each reply comes as text or as Buffers as asked, and each push as Buffers, wherever the bytes are cut', () => {
  const decodes = (sent, sizes) => {
    const { replies, pushes, feed } = decoderOf({ forms: sent.map(([, asBuffers]) => asBuffers) });
    feed(bytesOf(sent.flatMap(([{ bytes }]) => ['>1\r\n', bytes, bytes])), sizes);
    expect(comparable(replies)).toEqual(comparable(sent.map(([{ value }, asBuffers]) => value(asBuffers))));
    expect(comparable(pushes)).toEqual(comparable(sent.map(([{ value }]) => [value(true)])));
  };
  fc.assert(fc.property(fc.array(fc.tuple(anyReply, fc.boolean()), { maxLength: 6 }), chunkSizes, decodes), {
    seed: 1,
    numRuns: 500,
  });
});

test('damaged bytes give the same replies wherever they are cut, or a ProtocolError', () => {
  let refused = 0;
  const outcomeOf = (bytes, sizes) => {
    const { replies, feed } = decoderOf();
    try {
      feed(bytes, sizes);
      return { replies };
    } catch (error) {
      expect(error).toBeInstanceOf(ProtocolError);
      refused++;
      return { replies, error: error.message };
    }
  };
  const damages = fc.array(fc.tuple(fc.nat(60), fc.constantFrom(...'\r\n$*-:09x\0')), { minLength: 1, maxLength: 3 });
  const survives = (sent, changes, sizes) => {
    const bytes = bytesOf(sent.map((reply) => reply.bytes));
    for (const [place, character] of changes) bytes.write(character, place % bytes.length);
    expect(outcomeOf(bytes, sizes)).toEqual(outcomeOf(bytes));
  };
  fc.assert(fc.property(fc.array(anyReply, { minLength: 1, maxLength: 3 }), damages, chunkSizes, survives), {
    seed: 2,
    numRuns: 1000,
  });
  expect(refused).toBeGreaterThan(500);
});

test('the frame scanner ends each reply where the decoder does', () => {
  const agrees = ({ bytes }) => new FrameScanner().scan(bytesOf(bytes, '+next'), 0, bytes.length + 5) === bytes.length;
  fc.assert(fc.property(anyReply, agrees), { seed: 3, numRuns: 300 });
});

test.each([
  'HTTP/1.1 400',
  '$abc',
  '$-2',
  '$',
  '$1\r\nab',
  '$1\rx\r\na',
  '*1e3',
  '$99999999999',
  ':1x',
  ':1\rx',
  ':',
  '+OK\n',
])('%j is refused', (text) => {
  expect(() => decoderOf().feed(bytesOf(text, '\r\n'))).toThrow(ProtocolError);
});

test('deep nesting, long lists and values larger than the inbox decode', () => {
  const { replies, feed } = decoderOf();
  const large = ['a', 'é'].map((letter) => letter.repeat(3_000_000));
  feed(bytesOf('*1\r\n'.repeat(100_000), ':1\r\n', '*100000\r\n', ':2\r\n'.repeat(100_000)));
  for (const text of large) feed(bytesOf(line('$', Buffer.byteLength(text)), text, '\r\n'), [70_001]);
  expect([replies[1].length, replies[2] === large[0], replies[3] === large[1]]).toEqual([100_000, true, true]);
});

test('integers can be had as strings', () => {
  const { replies, feed } = decoderOf({ stringNumbers: true });
  feed(bytesOf(':-12\r\n:9007199254740993\r\n:7\r\n'));
  expect(replies).toEqual(['-12', '9007199254740993', '7']);
});
