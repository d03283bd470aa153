// Changing key groups, and beginning or ending a trial. Each changes how clients route, and so goes behind a fence.
import { type KeyMapping, type KeyMappingInput, resolveKeyMapping, withGroups, withSpread } from '@slotwise/placement';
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
const isSameMapping = (a: KeyMapping, b: KeyMapping) => JSON.stringify(a) === JSON.stringify(b);

/** The present mapping with the groups of `input`, which may repeat the rest of it or give only its type. */
function regrouped(present: KeyMapping, input: KeyMappingInput): KeyMapping {
  const { type, groups, spread = present.spread, ...settings } = input;
  const isTypeOnly = Object.values(settings).every((value) => value === undefined);
  const isSameRule = isTypeOnly
    ? type === present.type
    : isSameMapping(withSpread(withGroups(resolveKeyMapping(input))), withSpread(withGroups(present)));
  if (isSameRule) return withSpread(withGroups(present, groups), spread);
  throw new SlotwiseError(
    'invalid-request',
    `Only the groups of a key mapping can change. Give the type ${present.type} with them, and leave the rest out.`,
  );
}

function assertRegroupable(cluster: Cluster): void {
  if (!soleOwner(cluster.nodes)) {
    throw new SlotwiseError(
      'cluster-split',
      `Key groups can change only while one node owns every slot, or keys would be looked for on the wrong node. Move all the slots of ${cluster.name} to one node first.`,
    );
  }
  // Held keys and leftovers are recorded by slot, and other groups would give them other slots.
  const untidy =
    [...cluster.holds, ...presentLeftovers(cluster)][0]?.node ?? cluster.nodes.find(({ needsSweep }) => needsSweep)?.id;
  if (untidy !== undefined) {
    throw new SlotwiseError(
      'node-not-empty',
      `Key groups cannot change while node ${untidy} may have keys of slots that it does not own. See: slotwise check ${cluster.name}`,
    );
  }
}

/** Gives undefined if the cluster is as asked already, and throws if it cannot be made so now. */
export function changeRouting(cluster: Cluster, request: RoutingRequest, migration?: Migration): Change | undefined {
  const keyMapping = request.keyMapping ? regrouped(cluster.keyMapping, request.keyMapping) : cluster.keyMapping;
  const trial = (request.trial ?? cluster.trial) || undefined;
  const groupsChange = !isSameMapping(keyMapping, cluster.keyMapping);
  const trialChanges = trial !== cluster.trial;
  if (!groupsChange && !trialChanges) return undefined;
  const trialBegins = trialChanges && trial;
  if (migration && (groupsChange || trialBegins)) throw inProgress(migration);
  if (groupsChange) assertRegroupable(cluster);
  if (trialBegins) assertTrialPossible(cluster.nodes);
  return {
    reason: [groupsChange && 'Key groups changed', trialChanges && `Trial ${trial ? 'begun' : 'ended'}`]
      .filter(Boolean)
      .join('. '),
    cluster: {
      ...cluster,
      keyMapping,
      trial,
      ...(groupsChange && { groupsVersion: cluster.version + 1, leftovers: [] }),
    },
  };
}

export const endTrial = (cluster: Cluster): Change | undefined => changeRouting(cluster, { trial: false });
