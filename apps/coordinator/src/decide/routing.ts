// Changing the key mapping at once, and beginning or ending a trial. Each changes how clients route, and so goes behind a fence.
import {
  databasesOf,
  type KeyMapping,
  type KeyMappingInput,
  resolveKeyMapping,
  withGroups,
  withSpread,
} from '@slotwise/placement';
import { type Migration, SlotwiseError } from '@slotwise/protocol';
import type { Change } from '../model/change.ts';
import { inProgress } from '../model/migration-states.ts';
import type { Cluster } from '../model/records.ts';
import { presentLeftovers } from './leftovers.ts';

export interface RoutingRequest {
  keyMapping?: KeyMappingInput;
  trial?: boolean;
}

/** The node that owns every slot, if one does. */
export function soleOwner<Node extends { slots: string }>(nodes: readonly Node[]): Node | undefined {
  const owners = nodes.filter(({ slots }) => slots !== '');
  return owners.length === 1 ? owners[0] : undefined;
}

export function assertTrialPossible(nodes: readonly { slots: string }[]): void {
  if (soleOwner(nodes)) return;
  throw new SlotwiseError(
    'cluster-split',
    'A trial needs one node to own every slot, since only then is a command over several slots correct.',
  );
}

/** A resolved mapping has one standard form, so equal ones have the same text. */
export const isSameMapping = (a: KeyMapping, b: KeyMapping) => JSON.stringify(a) === JSON.stringify(b);

/** The present mapping with the groups and any `spread` of `input`, which may repeat the rest or give only its type. */
export function askedMapping(present: KeyMapping, input: KeyMappingInput): KeyMapping {
  const { type, groups, spread = present.spread, ...settings } = input;
  const isTypeOnly = Object.values(settings).every((value) => value === undefined);
  const isSameRule = isTypeOnly
    ? type === present.type
    : isSameMapping(withSpread(withGroups(resolveKeyMapping(input))), withSpread(withGroups(present)));
  if (isSameRule) return withSpread(withGroups(present, groups), spread);
  throw new SlotwiseError(
    'invalid-request',
    `Only the groups and the spread of a key mapping can change. Give the type ${present.type} with them, and leave the rest out.`,
  );
}

/** The databases that only the second mapping lists. */
export function databasesAdded(before: KeyMapping, after: KeyMapping): number[] {
  const listed = databasesOf(before);
  return databasesOf(after).filter((db) => !listed.includes(db));
}

/** Whether two mappings differ in nothing but the databases that they list. */
function differOnlyInListing(a: KeyMapping, b: KeyMapping): boolean {
  const unshared = [...databasesAdded(a, b), ...databasesAdded(b, a)];
  const shared = (mapping: KeyMapping) =>
    withSpread(
      mapping,
      Object.fromEntries(Object.entries(mapping.spread ?? {}).filter(([db]) => !unshared.includes(+db))),
    );
  return isSameMapping(shared(a), shared(b));
}

/** Held keys and leftovers are recorded by slot, and another mapping would give them other slots. */
export function whyUntidy(cluster: Cluster): string | undefined {
  const node =
    [...cluster.holds, ...presentLeftovers(cluster)][0]?.node ?? cluster.nodes.find(({ needsSweep }) => needsSweep)?.id;
  if (node === undefined) return undefined;
  return `The key mapping cannot change while node ${node} may have keys of slots that it does not own. See: slotwise check ${cluster.name}`;
}

function assertChangeableAtOnce(cluster: Cluster, keyMapping: KeyMapping): void {
  if (!soleOwner(cluster.nodes) && !differOnlyInListing(cluster.keyMapping, keyMapping)) {
    throw new SlotwiseError(
      'cluster-split',
      `Several nodes own slots of ${cluster.name}, so other groups or spread patterns may move keys. Make a plan with this keyMapping, as by: slotwise plan ${cluster.name} --group or --spread`,
    );
  }
  const untidy = whyUntidy(cluster);
  if (untidy) throw new SlotwiseError('node-not-empty', untidy);
}

/** Gives a cluster another mapping in its next map. Earlier plans become stale, and proofs by slot say nothing any more. */
export const withMapping = (cluster: Cluster, keyMapping: KeyMapping): Cluster => ({
  ...cluster,
  keyMapping,
  groupsVersion: cluster.version + 1,
  leftovers: [],
});

/** Gives undefined if the cluster is as asked already, and throws if it cannot be made so now. */
export function changeRouting(cluster: Cluster, request: RoutingRequest, migration?: Migration): Change | undefined {
  const keyMapping = request.keyMapping ? askedMapping(cluster.keyMapping, request.keyMapping) : cluster.keyMapping;
  const trial = (request.trial ?? cluster.trial) || undefined;
  const mappingChanges = !isSameMapping(keyMapping, cluster.keyMapping);
  const trialChanges = trial !== cluster.trial;
  if (!mappingChanges && !trialChanges) return undefined;
  const trialBegins = trialChanges && trial;
  if (migration && (mappingChanges || trialBegins)) throw inProgress(migration);
  if (mappingChanges) assertChangeableAtOnce(cluster, keyMapping);
  if (trialBegins) assertTrialPossible(cluster.nodes);
  return {
    reason: [mappingChanges && 'Key mapping changed', trialChanges && `Trial ${trial ? 'begun' : 'ended'}`]
      .filter(Boolean)
      .join('. '),
    cluster: { ...(mappingChanges ? withMapping(cluster, keyMapping) : cluster), trial },
  };
}

export const endTrial = (cluster: Cluster): Change | undefined => changeRouting(cluster, { trial: false });
