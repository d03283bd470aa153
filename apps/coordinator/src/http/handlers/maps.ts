import { parseDatabase, reasonForSlot } from '@slotwise/placement';
import type { Leader } from '../../leader.ts';
import type { Coordinator } from '../../coordinator.ts';
import type { EventStreams } from '../event-streams.ts';
import type { Handlers } from '../handler.ts';

/** Reads the `key` parameter as bytes. Fastify's query parser would replace those that are not UTF-8. */
function keyBytes(url: string): Buffer {
  const escaped = (/[?&]key=([^&]*)/.exec(url)?.[1] ?? '').replaceAll('+', ' ');
  const latin1 = escaped.replace(/%([\da-f]{2})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return Buffer.from(latin1, 'latin1');
}

export const mapHandlers = ({ maps }: Coordinator, streams: EventStreams) =>
  ({
    getMap({ name, request, reply }) {
      const { cluster, mapText } = maps.current(name);
      const etag = `"${cluster.id}-${cluster.version}"`;
      reply.header('etag', etag).header('cache-control', 'private, no-cache');
      if (request.headers['if-none-match']?.includes(etag)) return reply.code(304).send();
      return reply.type('application/json').send(mapText);
    },
    watchCluster: ({ name, query, caller, reply }) => streams.watch(name, query, caller, reply),
    getCredentials({ name }) {
      const { id, password, passwordVersion } = maps.current(name).cluster;
      return { clusterId: id, password, passwordVersion };
    },
    locate({ name, query, request }) {
      const published = maps.current(name);
      const { keyMapping, version } = published.cluster;
      const [db, key] = [parseDatabase(query.db ?? 0), keyBytes(request.url)];
      const slot = published.mapperOf(db).slotOf(key);
      const why = reasonForSlot(keyMapping, db, key, slot);
      return { slot, node: published.table[slot]!, version, db: db || undefined, ...why };
    },
  }) satisfies Partial<Handlers>;

export const mapHistoryHandlers = ({ controller, history }: Leader) =>
  ({
    listMapVersions: ({ name, query }) => history.mapVersions(controller.cluster(name), query),
    getMapVersion: ({ name, version }) => history.map(controller.cluster(name), String(version)),
  }) satisfies Partial<Handlers>;
