import { homesOf, spreadPatterns } from '@slotwise/placement';
import type { Databases, DatabaseView } from '@slotwise/protocol';
import { total } from '../../model/figures.ts';
import type { Published } from '../../model/published.ts';
import type { NodeSample } from './node-sample.ts';

const sizeOf = ({ keys, bytes } = { keys: 0, bytes: 0 }) => ({ keys: Math.round(keys), bytes: Math.round(bytes) });

/** What each listed database has, and where, by the samples of the nodes. */
export function databaseViews({ cluster, table, databases }: Published, samples: Map<string, NodeSample>): Databases {
  const homes = new Map(homesOf(cluster.keyMapping).map(({ db, slot }) => [db, { slot, node: table[slot]! }]));
  const items = databases.map((db): DatabaseView => {
    const nodes = Array.from(samples, ([id, sample]) => ({ id, ...sizeOf(sample.databases.get(db)) }));
    const home = homes.get(db);
    return {
      db,
      spread: spreadPatterns(cluster.keyMapping, db)!,
      keys: total(nodes.map(({ keys }) => keys)),
      bytes: total(nodes.map(({ bytes }) => bytes)),
      nodes: nodes.filter(({ keys }) => keys > 0),
      home: home && { ...home, ...sizeOf(samples.get(home.node)?.databases.get(db)?.home) },
    };
  });
  return { items, unsampled: cluster.nodes.map(({ id }) => id).filter((id) => !samples.has(id)) };
}
