import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A TCP relay on loopback to a port on loopback, whose connections can be cut, refused, delayed or held. */
export class Relay {
  /** Added to each chunk in both directions, keeping their order. */
  delayMs = 0;
  /** While true, new connections are closed at once. */
  refusing = false;
  /** Called with each chunk, its direction ('request' or 'reply') and its link, before it is passed on. */
  inspect = undefined;
  #links = new Set();
  #healed;

  /** It listens on `host`, which only a test with a network of its own changes. */
  static async start(targetPort, host = '127.0.0.1') {
    const relay = new Relay();
    relay.server = createServer({ noDelay: true }, (socket) => relay.#link(socket, targetPort));
    await once(relay.server.listen(0, host), 'listening');
    Object.assign(relay, { host, port: relay.server.address().port });
    return relay;
  }

  #link(near, targetPort) {
    if (this.refusing) return near.destroy();
    const far = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    const tails = { request: Promise.resolve(), reply: Promise.resolve() };
    const link = {
      cut: () => (near.destroy(), far.destroy(), this.#links.delete(link)),
      /** Holds back one direction until the promise settles. */
      hold: (direction, promise) => (tails[direction] = Promise.all([tails[direction], promise])),
    };
    this.#links.add(link);
    for (const [direction, from, to] of [
      ['request', near, far],
      ['reply', far, near],
    ]) {
      const then = (step) => {
        if (this.#healed) link.hold(direction, this.#healed);
        tails[direction] = tails[direction].then(step);
      };
      from.on('data', (chunk) => {
        this.inspect?.(chunk, direction, link);
        if (this.delayMs) link.hold(direction, new Promise((resolve) => setTimeout(resolve, this.delayMs)));
        then(() => to.writable && to.write(chunk));
      });
      from.on('error', () => {}).on('close', () => then(() => to.end(link.cut)));
    }
  }

  /** Lets nothing through, and tells neither side, until the function that it gives is called. */
  partition() {
    let heal;
    this.#healed = new Promise((resolve) => (heal = resolve));
    return () => ((this.#healed = undefined), heal());
  }

  /** Breaks every open connection. */
  cut() {
    for (const link of this.#links) link.cut();
  }

  async stop() {
    this.cut();
    await new Promise((resolve) => this.server.close(resolve));
  }
}
