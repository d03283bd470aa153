import { Relay } from '../../harness/relay.ts';

/** Servers and clients on loopback. The coordinators reach each server through its `control` relay, and the rest through `data`. */
export const RELAYS = {
  async server(bed, id, options) {
    const server = await bed.server(id, options);
    const [control, data] = [await Relay.start(server.port), await Relay.start(server.port)];
    bed.onStop(() => Promise.all([control.stop(), data.stop()]));
    data.inspect = (chunk, direction, link) =>
      (link.isReplication ||= direction === 'request' && chunk.includes('PSYNC'));
    const input = { url: server.url.replace(/\d+$/, control.port), advertise: `127.0.0.1:${data.port}` };
    const address = `redis://127.0.0.1:${control.port}`;
    return Object.assign(server, { control, data, input, address, advertisedPort: data.port });
  },
  clientHost: () => ({}),
};
