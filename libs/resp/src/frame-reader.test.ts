import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createFrameReader } from './frame-reader.ts';
import { ProtocolError } from './frame-scanner.ts';
import { Frame, itemsOf, MAX_FRAME_BYTES } from './frame.ts';

const RUNS = { seed: 1, numRuns: 500 };

/** Bytes that look like framing, which a string's contents must not be taken for. */
const contents = fc.string({ unit: fc.constantFrom(...'\r\n$*-1a\xff\0'), maxLength: 30 });
const aggregate = (type, items, count = items.length) => `${type}${count}\r\n${items.join('')}`;

const { reply } = fc.letrec((tie) => {
  const pairs = fc.array(fc.tuple(tie('reply'), tie('reply')), { maxLength: 3 });
  return {
    reply: fc.oneof(
      { depthSize: 'small' },
      fc.constantFrom(
        ...['+OK', '+', '-ERR *3', ':-12', '$-1', '*-1', '_', '#t', ',1.5', '(123'].map((line) => `${line}\r\n`),
      ),
      fc.tuple(fc.constantFrom(...'$!='), contents).map(([type, text]) => `${type}${text.length}\r\n${text}\r\n`),
      fc
        .tuple(fc.constantFrom(...'*~>'), fc.array(tie('reply'), { maxLength: 4 }))
        .map(([type, items]) => aggregate(type, items)),
      pairs.map((each) => aggregate('%', each.flat(), each.length)),
      fc.tuple(pairs, tie('reply')).map(([each, value]) => aggregate('|', each.flat(), each.length) + value),
    ),
  };
});
const cuts = fc.array(fc.integer({ min: 1, max: 9 }), { maxLength: 200 });

/** What a reader makes of the text when it comes in pieces of these sizes, through one buffer that is used again. */
function readAll(text, sizes = []) {
  const seen = [];
  const read = createFrameReader({ frame: ({ encoded }, isError) => seen.push([encoded, isError]) });
  const inbox = Buffer.alloc(text.length + 1);
  try {
    for (let at = 0, turn = 0; at < text.length; at += sizes[turn++] ?? Infinity) {
      inbox.fill('\n');
      read(inbox, inbox.write(text.slice(at, at + (sizes[turn] ?? Infinity)), 'latin1'));
    }
  } catch (error) {
    expect(error).toBeInstanceOf(ProtocolError);
    seen.push(error.message);
  }
  return seen;
}

test('finds the end of every RESP2 and RESP3 reply, wherever the bytes are cut', () => {
  const finds = (replies, sizes) =>
    void expect(readAll(replies.join(''), sizes)).toEqual(replies.map((each) => [each, /^[-!]/.test(each)]));
  fc.assert(fc.property(fc.array(reply), cuts, finds), RUNS);
});

test('damaged bytes give the same frames or the same error, wherever they are cut', () => {
  const agrees = (replies, place, junk, sizes) => {
    const whole = replies.join('');
    const damaged = whole.slice(0, place % whole.length) + junk + whole.slice((place % whole.length) + 1);
    expect(readAll(damaged, sizes)).toEqual(readAll(damaged));
  };
  fc.assert(fc.property(fc.array(reply, { minLength: 1 }), fc.nat(), contents, cuts, agrees), RUNS);
  expect(readAll('+OK\r\nHTTP/1.1 400')).toEqual([['+OK\r\n', false], 'a reply cannot begin with byte 72']);
  expect(readAll('$1x\r\n')).toEqual(['the length of a reply is not a number']);
});

test('itemsOf gives the top level of a list, and a scalar gives its text', () => {
  const splits = (items) =>
    void expect(itemsOf(new Frame(aggregate('*', items))).map(({ encoded }) => encoded)).toEqual(items);
  fc.assert(fc.property(fc.array(reply), splits), RUNS);
  expect(itemsOf(new Frame('%1\r\n$2\r\n\xc3\xa9\r\n:-7\r\n')).map(String)).toEqual(['é', '-7']);
});

test('nesting has no limit', () => {
  const deep = `${'*1\r\n'.repeat(200_000)}:1\r\n`;
  expect(readAll(deep).map(([encoded]) => encoded.length)).toEqual([deep.length]);
});

test('a reply over the limit is dropped, and the next one is whole', () => {
  const seen = [];
  const read = createFrameReader({
    frame: ({ encoded }) => seen.push(encoded),
    oversizedFrame: () => seen.push('oversized'),
  });
  const feed = (bytes) => read(bytes, bytes.length);
  const megabyte = Buffer.alloc(1 << 20);
  feed(Buffer.from(`$${MAX_FRAME_BYTES}\r\n`));
  for (let sent = 0; sent < MAX_FRAME_BYTES; sent += megabyte.length) feed(megabyte);
  feed(Buffer.from('\r\n+OK\r\n'));
  expect(seen).toEqual(['oversized', '+OK\r\n']);
});
