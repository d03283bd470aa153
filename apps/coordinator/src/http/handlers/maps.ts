import { unescapeBuffer } from 'node:querystring';
import type { Coordinator } from '../../main.ts';
import type { Feed } from '../feed.ts';
import type { Handlers } from '../handler.ts';

declare module 'querystring' {
  function unescapeBuffer(text: string, decodeSpaces: boolean): Buffer;
}

/** Fastify's query parser gives text, and a key is bytes. */
const keyBytes = (url: string): Buffer => unescapeBuffer(/[?&]key=([^&]*)/.exec(url)?.[1] ?? '', true);

export const mapHandlers = ({ controller, history }: Coordinator, feed: Feed) =>
  ({
    getMap({ name, request, reply }) {
      const { cluster, mapText } = controller.current(name);
      const etag = `"${cluster.id}-${cluster.version}"`;
      reply.header('etag', etag).header('cache-control', 'private, no-cache');
      if (request.headers['if-none-match']?.includes(etag)) return reply.code(304).send();
      return reply.type('application/json').send(mapText);
    },
    listMapVersions: ({ name, query }) => history.mapVersions(controller.cluster(name), query),
    getMapVersion: ({ name, version }) => history.map(controller.cluster(name), String(version)),
    watchCluster: ({ name, query, caller, reply }) => feed.watch(name, query, caller, reply),
    getCredentials({ name }) {
      const { id, password, passwordVersion } = controller.cluster(name);
      return { clusterId: id, password, passwordVersion };
    },
    locate({ name, request }) {
      const { cluster, table, mapper } = controller.current(name);
      const slot = mapper.slotOf(keyBytes(request.url));
      return { slot, node: table[slot]!, version: cluster.version };
    },
  }) satisfies Partial<Handlers>;
