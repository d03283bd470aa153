import { isDeepStrictEqual } from 'node:util';
import { databasesOf, type KeyMapping, spreadOf, spreadPatterns, withGroups, withSpread } from '@slotwise/placement';
import { type ClusterView, isSplit } from '@slotwise/protocol';
import { spreadText } from '../views/databases.ts';
import type { ClusterFile } from './cluster-file.ts';

function mappingChanges(present: KeyMapping, wanted: KeyMapping): string[] {
  const [groupsNow, groupsThen] = [present, wanted].map(({ groups }) => (groups ? JSON.stringify(groups) : 'none'));
  const databases = [...new Set([present, wanted].flatMap(databasesOf))].sort((a, b) => a - b);
  return [
    ...databases.flatMap((db) => {
      const [now, then] = [spreadPatterns(present, db), spreadPatterns(wanted, db)];
      if (!now) return `+ database ${db}: ${spreadText(then!)}`;
      if (!then) return `- database ${db}`;
      return isDeepStrictEqual(now, then) ? [] : `~ database ${db}: ${spreadText(now)} → ${spreadText(then)}`;
    }),
    ...(groupsNow === groupsThen ? [] : [`~ groups ${groupsNow} → ${groupsThen}`]),
  ];
}

/** The present mapping with the databases that the wanted one lists. Those in both keep their present patterns. */
function withDatabasesOf(wanted: KeyMapping, present: KeyMapping): KeyMapping {
  const patternsOf = (db: number) => spreadPatterns(present, db) ?? spreadPatterns(wanted, db)!;
  return withSpread(present, Object.fromEntries(databasesOf(wanted).map((db) => [db, patternsOf(db)])));
}

/**
 * Compares the key mapping and the trial. Once the cluster is split, only listing a database is a setting, and other
 * patterns take a plan. `trial: true` is ignored once it is split or about to be.
 */
export function routingOf(file: ClusterFile, cluster: ClusterView, hasPlan: boolean) {
  const present = cluster.keyMapping;
  const { groups = present.groups, spread = present.spread } = file.keyMapping ?? {};
  const wanted = withSpread(withGroups(present, groups), spread);
  const atOnce = isSplit(cluster) ? withDatabasesOf(wanted, present) : wanted;
  const step = (from: KeyMapping, to: KeyMapping) =>
    isDeepStrictEqual(from, to) ? undefined : { ...to, spread: spreadOf(to) };
  const trial =
    file.trial !== cluster.trial && ((!hasPlan && !isSplit(cluster)) || !file.trial) ? file.trial : undefined;
  return {
    keyMapping: step(present, atOnce),
    plannedMapping: step(atOnce, wanted),
    trial,
    changes: [
      ...mappingChanges(present, wanted),
      ...(trial === undefined ? [] : [`~ trial ${cluster.trial} → ${trial}`]),
    ],
  };
}
