import { once } from 'node:events';
import { connect } from 'node:net';
import { createFrameReader, encodeValue } from '@slotwise/resp';

/** Requests as bytes. Each is an array of words, or a string that is split at spaces. */
export const encode = (...requests) =>
  Buffer.from(
    requests.map((words) => encodeValue(Array.isArray(words) ? words : words.split(' '), 2)).join(''),
    'latin1',
  );

/** A socket to a port on loopback that gives each reply as it was sent, in a latin1 string. */
export class RawClient {
  #replies = [];
  #wake = () => {};
  #isClosed = false;

  static async open(bed, port, password) {
    const client = new RawClient(connect({ port, host: '127.0.0.1', noDelay: true }));
    bed.onStop(() => client.socket.destroy());
    await once(client.socket, 'connect');
    const reply = password && (await client.ask(['AUTH', password]));
    if (password && reply !== '+OK\r\n') throw new Error(reply);
    return client;
  }

  constructor(socket) {
    this.socket = socket;
    const read = createFrameReader({ frame: ({ encoded }) => this.#replies.push(encoded) });
    socket.on('data', (chunk) => (read(chunk, chunk.length), this.#wake())).on('error', () => {});
    this.closed = new Promise((resolve) => socket.on('close', resolve)).then(() => {
      this.#isClosed = true;
      this.#wake();
    });
  }

  send(...requests) {
    this.socket.write(encode(...requests));
  }

  /** The next replies, or fewer if the connection closes first. */
  async read(count = Infinity) {
    while (this.#replies.length < count && !this.#isClosed) await new Promise((resolve) => (this.#wake = resolve));
    return this.#replies.splice(0, count);
  }

  pipeline(requests) {
    this.socket.write(Buffer.concat(requests.map((request) => encode(request))));
    return this.read(requests.length);
  }

  async ask(request) {
    return (await this.pipeline([request]))[0];
  }
}
