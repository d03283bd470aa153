import { Duplex } from 'node:stream';
import type { Session, SessionHost } from '@slotwise/router';

/** A stream with the methods that ioredis calls on its socket. */
export class SocketStandIn extends Duplex {
  override _read(): void {}

  setNoDelay = () => this;
  setKeepAlive = () => this;
  setTimeout = () => this;
}

/** The stream that ioredis takes for its socket. Its other end is a session in this process. */
export class SessionStream extends SocketStandIn {
  readonly #session: Session;

  constructor(host: SessionHost) {
    super({ allowHalfOpen: false });
    // Like a socket's, these events never reach ioredis in the middle of one of its writes.
    const later = (act: () => void) => process.nextTick(() => this.destroyed || act());
    this.#session = host.open(
      {
        write: (bytes) => {
          const copy = typeof bytes === 'string' ? Buffer.from(bytes, 'latin1') : Buffer.from(bytes);
          later(() => this.push(copy));
        },
        // ioredis reads all that comes, and holds its unanswered commands in memory anyway.
        backlog: () => 0,
        setPaused() {},
        end: () => later(() => this.push(null)),
        destroy: () => this.destroy(),
      },
      'in-process:0',
    );
  }

  override _write(chunk: Buffer, _: string, done: () => void): void {
    this.#session.receive(chunk);
    done();
  }

  override _final(done: () => void): void {
    this.#session.endInput();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#session.endInput();
    done(error);
  }
}
