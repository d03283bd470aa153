// Changing the key mapping of a split cluster, by a migration in which no slot changes owner.
import {
  databasesOf,
  type KeyMapping,
  type MappingChange,
  parseSlots,
  type SlotMove,
  type SlotTable,
  spreadPatterns,
} from '@slotwise/placement';
import { inDatabase, keyText, type Plan, SlotwiseError, tableOf } from '@slotwise/protocol';
import { FatalError } from '../model/migration-states.ts';
import type { Cluster, Remap, StoredPlan } from '../model/records.ts';
import { slotsOfOwners } from './freezes.ts';
import { databasesAdded, whyUntidy, withMapping } from './routing.ts';
import { presentLeftovers } from './leftovers.ts';

const listed = (patterns: string[]) => patterns.join(' ') || 'nothing';

/** Each difference between two mappings that list the same databases, in words. */
function differences(before: KeyMapping, after: KeyMapping): string[] {
  const [had, has] = [before, after].map(({ groups = {} }) => new Map(Object.entries(groups)));
  const ofGroups = [...new Set([...had!.keys(), ...has!.keys()])].flatMap((name) => {
    const [was, will] = [had!.get(name), has!.get(name)];
    if (!was) return `Add the group ${name} for ${listed(will!)}`;
    if (!will) return `Remove the group ${name}`;
    return listed(was) === listed(will) ? [] : `Let the group ${name} match ${listed(will)} in place of ${listed(was)}`;
  });
  const ofSpread = databasesOf(before).flatMap((db) => {
    const [was, will] = [spreadPatterns(before, db)!, spreadPatterns(after, db)!];
    if (listed(was) === listed(will)) return [];
    const where = inDatabase(db);
    return was.every((pattern) => will.includes(pattern))
      ? `Spread ${listed(will.filter((pattern) => !was.includes(pattern)))}${where}`
      : `Spread ${listed(will)}${where} in place of ${listed(was)}`;
  });
  return [...ofGroups, ...ofSpread];
}

export function assertSameDatabases(before: KeyMapping, after: KeyMapping): void {
  const [added] = databasesAdded(before, after);
  const db = added ?? databasesAdded(after, before)[0];
  if (db === undefined) return;
  throw new SlotwiseError(
    'invalid-request',
    `A plan cannot ${added === undefined ? 'unlist' : 'list'} database ${db}. That moves no key, so change the cluster's keyMapping in that alone, and then plan the rest.`,
  );
}

/** How a change of the mapping is made, and the nodes that may get keys by it. */
export function decideRemap(
  before: KeyMapping,
  after: KeyMapping,
  { from, to, example }: MappingChange,
  table: SlotTable,
): { remap: Remap; targets: string[] } {
  const slot = from !== 'many' && from.length === 1 ? from[0] : undefined;
  const owners = new Set(to === 'many' ? table : to.map((each) => table[each]!));
  const remap = {
    before,
    after,
    changes: differences(before, after),
    slot,
    mustBeUnused: ((from === 'many' || from.length > 1) && new Set(table).size > 1) || undefined,
    scatters: to === 'many' || undefined,
    example: example && { key: keyText(example.name), db: example.db || undefined },
  };
  return { remap, targets: slot === undefined ? [] : [...owners].filter((id) => id !== table[slot]) };
}

/** A failover that was under way as the migration started may have given the keys other targets. */
export function assertTableAsPlanned(table: SlotTable, { to }: StoredPlan): void {
  if (tableOf(to).some((owner, slot) => owner !== table[slot]))
    throw new FatalError('Slots have changed owner since this plan was made.');
}

/** Why no such migration may start now, if that is so. */
export function whyNoRemap(cluster: Cluster): string | undefined {
  const lender = cluster.nodes.find(({ lentSlots }) => lentSlots !== undefined);
  return lender ? `The key mapping cannot change until node ${lender.id} has its lent slots back.` : whyUntidy(cluster);
}

export const keyInTheWay = (key: string, node: string): string =>
  `The key ${key} on node ${node} would get another slot. The names that this change concerns lie in several slots, so it can be made only while no key has one of them.`;

/** Where keys go, by their slots under the former mapping. Until the commit, each copy is a leftover of that one slot. */
export const formerMoves = ({ moves }: Plan): SlotMove[] =>
  moves.map(({ from, to, slots }) => ({ from, to, slots: parseSlots(slots) }));

/** Where keys go, by their slots under the new mapping. */
export function laterMoves({ view, to: layout }: StoredPlan): SlotMove[] {
  const slotsOf = new Map(layout.nodes.map(({ id, slots }) => [id, slots]));
  return view.moves.map(({ from, to }) => ({ from, to, slots: parseSlots(slotsOf.get(to)!) }));
}

/** The slots on which no client may work while the mapping changes, by their owner. */
export const slotsToFreeze = (cluster: Cluster, table: SlotTable, { slot }: Remap): Map<string, number[]> =>
  slot === undefined ? slotsOfOwners(cluster) : new Map([[table[slot]!, [slot]]]);

/** Changes the mapping. Strays that a fault has left meanwhile are on record by their former slots, so a sweep lists them anew. */
export function remapped(cluster: Cluster, { after }: Remap): Cluster {
  const returned = presentLeftovers(cluster).filter(({ kind }) => kind === 'moved');
  const untidy = new Set([...cluster.holds, ...returned].map(({ node }) => node));
  const nodes = cluster.nodes.map((node) => (untidy.has(node.id) ? { ...node, needsSweep: true } : node));
  return withMapping({ ...cluster, nodes }, after);
}
