import { once } from 'node:events';
import { connect } from 'node:net';
import { createKeyMapper } from '@slotwise/placement';
import { FrameScanner, INBOX, SocketWriter } from '@slotwise/resp';

// The least that a client in Node must do: write each request, find where its reply ends, and settle a promise. It
// decodes nothing, and has no map, deadline or retry. Its rate shows how much of a row is the servers' and the kernel's.

const { slotOf } = createKeyMapper();
/** For a reply of this size it also makes one string as long, since that is most of any client's work there. */
const LONG_REPLY = 1 << 20;
const ignore = () => {};

/** Gives a function that sends words, and calls back with the place in INBOX where the reply begins and ends. */
async function open(port) {
  const scanner = new FrameScanner();
  const pieces = [];
  let [text, waiting, answered, isBetweenReplies] = ['', [], 0, true];
  let size = 0;
  function read(length) {
    for (let at = 0; at < length;) {
      if (isBetweenReplies && INBOX[at] === 45) throw new Error(INBOX.toString('latin1', at, length));
      if (isBetweenReplies) waiting[answered].onStart?.(at);
      const start = at;
      at = scanner.scan(INBOX, at, length);
      size = (isBetweenReplies ? 0 : size) + (at < 0 ? length : at) - start;
      if (!(isBetweenReplies = at >= 0)) break;
      if (size >= LONG_REPLY) INBOX.toString(undefined, 0, size);
      waiting[answered++]();
    }
    if (answered > 1000) [waiting, answered] = [waiting.slice(answered), 0];
  }
  const socket = connect({ host: '127.0.0.1', port, noDelay: true, onread: { buffer: INBOX, callback: read } });
  await once(socket, 'connect');
  const writer = new SocketWriter(socket);
  function flush() {
    for (const piece of pieces.splice(0)) writer.add(piece);
    writer.add(text);
    writer.send();
    text = '';
  }
  return (words, onEnd) => {
    if (text === '') setImmediate(flush);
    text += `*${words.length}\r\n`;
    for (const word of words) {
      if (word.length < 4096) text += `$${word.length}\r\n${word}\r\n`;
      else text = (pieces.push(`${text}$${word.length}\r\n`, word), '\r\n');
    }
    waiting.push(onEnd);
  };
}

export async function bareClient(ports, lua) {
  const nodes = await Promise.all(ports.map(open));
  const placeOf = (key) => slotOf(key) % nodes.length;
  const ask = (node, words) => new Promise((resolve) => node(words, resolve));
  const call = (...words) => ask(nodes[placeOf(words[1])], words);
  const byNode = (keys) =>
    keys.reduce(
      (all, key) => (all[placeOf(key)].push(key), all),
      nodes.map(() => []),
    );
  /** Gives the first string of the reply, which is a digest or a cursor. */
  const askForWord = (node, words) =>
    new Promise((resolve) => {
      let word;
      const onStart = (at) => ([, word] = /\$\d+\r\n(\w+)/.exec(INBOX.toString('latin1', at, at + 60)));
      node(
        words,
        Object.assign(() => resolve(word), { onStart }),
      );
    });
  async function scanNode(node, cursor = '0') {
    do cursor = await askForWord(node, ['scan', cursor, 'count', '1000']);
    while (cursor !== '0');
  }
  const [sha] = await Promise.all(nodes.map((node) => askForWord(node, ['script', 'load', lua])));
  return {
    decodesNothing: true,
    get: (key) => call('get', key),
    set: (key, value) => call('set', key, value),
    setex: (key, value) => call('set', key, value, 'EX', '86400'),
    hincrby: (key) => call('hincrby', key, 'count', '1'),
    hset: (key, fields) => call('hset', key, ...Object.entries(fields).flat()),
    hgetall: (key) => call('hgetall', key),
    mget: (keys) => Promise.all(byNode(keys).map((share, place) => ask(nodes[place], ['mget', ...share]))),
    pipeline(keys, value) {
      keys.forEach((key, i) => nodes[placeOf(key)](i % 2 ? ['set', key, value] : ['get', key], ignore));
      return Promise.all(nodes.map((node) => ask(node, ['ping'])));
    },
    multi(key) {
      const node = nodes[placeOf(key)];
      for (const words of [['multi'], ['incr', key], ['pexpire', key, '60000']]) node(words, ignore);
      return ask(node, ['exec']);
    },
    script: (key) => ask(nodes[placeOf(key)], ['evalsha', sha, '1', key, '60000']),
    xadd: (key, value) => call('xadd', key, 'MAXLEN', '~', '100', '*', 'field', value),
    xrange: (key) => call('xrange', key, '-', '+', 'COUNT', '10'),
    scan: () => Promise.all(nodes.map((node) => scanNode(node))),
  };
}
