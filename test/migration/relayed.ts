import { Relay } from '../harness/relay.ts';

/** A relay to a server, and a node that the coordinator reaches through it while clients go straight there. */
export async function relayed(bed, server) {
  const relay = await Relay.start(server.port);
  bed.onStop(() => relay.stop());
  const node = { id: server.id, url: server.url.replace(/\d+$/, relay.port), advertise: `127.0.0.1:${server.port}` };
  return { relay, node };
}
