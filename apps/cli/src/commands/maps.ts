import { parseDatabase } from '@slotwise/placement';
import {
  escapedKeyBytes,
  followCluster,
  keyText,
  parseAddresses,
  pathOf,
  request,
  type RouteResponse,
  routes,
  SlotwiseError,
} from '@slotwise/protocol';
import type { Command } from 'commander';
import { readAllPages, define, withCli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { shortened, table, time } from '../format.ts';
import { escapeControls, safeJson } from '../terminal.ts';
import { numberIn } from '../option-values.ts';
import { mapLines } from '../views/cluster.ts';
import { progressText } from '../views/migration.ts';

function bytesOf(key: string, isHex: boolean | undefined): Buffer {
  if (isHex && !/^([\da-f]{2})*$/i.test(key)) throw badInput(`"${key}" is not pairs of hexadecimal digits.`);
  return isHex ? Buffer.from(key, 'hex') : Buffer.from(escapedKeyBytes(key) ?? Buffer.from(key));
}

export function addMapCommands(program: Command): void {
  define(
    program,
    'locate <cluster> <keys...>',
    "Show keys' slots and nodes, and why they are there",
    'locate cache customer:1234567',
    'locate app celery --db 1',
  )
    .option('--db <number>', "the keys' database", parseDatabase, 0)
    .option('--hex', 'the keys are bytes in hexadecimal')
    .action(
      withCli(async ({ endpoint, out }, name: string, keys: string[], { hex, db }: { hex?: boolean; db: number }) => {
        const places = [];
        for (const key of keys.map((text) => bytesOf(text, hex))) {
          const path = `${pathOf(routes.locate, { name })}?key=${key.toString('hex').replace(/../g, '%$&')}&db=${db}`;
          const place = (await (await request(endpoint, path)).json()) as RouteResponse<'locate'>;
          places.push({ key: keyText(key), ...place });
        }
        out.show(places, (rows) =>
          table(rows, {
            SLOT: ({ slot }) => String(slot),
            NODE: ({ node }) => node,
            WHY: ({ reason }) => reason,
            GROUP: ({ group }) => group,
            KEY: ({ key }) => key,
          }),
        );
      }),
    );

  define(
    program,
    'map <cluster> [version]',
    'Show the current map, or a past one',
    'map cache',
    'map cache 12 --json',
  ).action(
    withCli(async ({ api, out }, name: string, version: string | undefined) =>
      out.show(await (version === undefined ? api.getMap({ name }) : api.getMapVersion({ name, version })), mapLines),
    ),
  );

  define(program, 'maps <cluster>', 'List map versions, newest first', 'maps cache')
    .option('--limit <count>', 'how many', numberIn('--limit', 1), 20)
    .action(
      withCli(async ({ api, out }, name: string, { limit }: { limit: number }) =>
        out.show(await readAllPages((query) => api.listMapVersions({ name, query }), limit), (versions) =>
          table(versions, {
            VERSION: ({ version }) => version,
            CREATED: ({ createdAt }) => time(createdAt),
            BY: ({ author }) => author,
            REASON: ({ reason }) => reason,
            MIGRATION: ({ migration }) => migration,
          }),
        ),
      ),
    );

  define(program, 'watch <cluster>', 'Print each new map and step of a migration, one a line', 'watch cache').action(
    withCli(async ({ endpoint, out }, name: string) => {
      const print = (event: string, data: object, text: string) =>
        process.stdout.write(
          `${out.json ? safeJson({ event, data }) : escapeControls(`${time(Date.now())}  ${text}`)}\n`,
        );
      do {
        await followCluster(endpoint, name, {
          map: (map) => print('map', map, `map ${map.version}${map.frozen && `, frozen ${shortened(map.frozen)}`}`),
          migration: (migration) =>
            print('migration', migration, `migration ${migration.id}: ${progressText(migration)}`),
        }).catch((error: unknown) => {
          if (error instanceof SlotwiseError) throw error;
        });
      } while (parseAddresses(endpoint.url).length > 1);
      throw new SlotwiseError('coordinator-unreachable', 'The event stream has ended.');
    }),
  );

  define(program, 'credentials <cluster>', "Print the Redis password of the map's users", 'credentials cache').action(
    withCli(async ({ api, out }, name: string) =>
      out.show(await api.getCredentials({ name }), ({ password }) => [password]),
    ),
  );
}
