import { parseSlots } from '@slotwise/placement';
import { counted, type Finding, whole } from '@slotwise/protocol';
import { describeDatabases } from '../../../model/databases.ts';
import type { Cluster, ClusterNode, Hold } from '../../../model/records.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { firstFew } from './wording.ts';

/** A node counts as refilled at this share of its former keys, since stored key counts may be a tenth too low. */
const REFILLED = 0.9;

function heldFinding({ name }: Cluster, { node, reason, slots, keys, count }: Hold): Finding {
  const what = count === undefined ? `keys of ${counted(parseSlots(slots).length, 'slot')}` : counted(count, 'key');
  return {
    ...acknowledgeable('held-keys', node, slots, count),
    severity: 'warning',
    title: `Node ${node} holds ${what} that no client can see`,
    evidence: keys.length > 0 ? `${reason} Among them: ${firstFew(keys)}.` : reason,
    remedy: `They may be the only copies. Compare them with: slotwise check ${name}. Restore those that their owner lacks with: slotwise check ${name} --repair --strays restore-missing`,
    node,
  };
}

function lossFindings({ name, holds }: Cluster, { id, keysLost, keysSeen = 0 }: ClusterNode): Finding[] {
  if (!keysLost) return [];
  const { at, keysBefore, keysAfter, databases } = keysLost;
  const cause = databases ? `a flush of ${describeDatabases(databases)}` : 'a restart or a flush';
  const keysKept = databases ? keysAfter : 0;
  const counts = keysBefore
    ? `It had ${whole(keysBefore)}, and ${whole(keysAfter)} after ${cause} at ${at}.`
    : `It came back at ${at} with ${counted(keysAfter, 'key')}, and without data that it had stored.`;
  const accept = `slotwise node update ${name} ${id} --accept-data-of ${id}`;
  // Only a person can tell whether the keys that have come since are the lost ones, and a snapshot would undo them.
  if (keysBefore && keysSeen - keysKept >= (keysBefore - keysKept) * REFILLED) {
    const title = `Node ${id} lost keys, and has about as many again`;
    const remedy = `If you have restored them, confirm that with: ${accept}`;
    return [{ code: 'keys-lost', severity: 'warning', title, evidence: counts, remedy, node: id }];
  }
  const restore = holds.length > 0 ? 'Restore the held keys, or restart' : 'Restart';
  return [
    {
      code: 'keys-lost',
      severity: 'critical',
      title: `Node ${id} has lost keys`,
      evidence: counts,
      remedy: `${restore} it from a recent snapshot, and turn on appendonly. To go on with what it has: ${accept}`,
      node: id,
    },
  ];
}

/** Reports lost keys, and keys that are held because they may be last copies. */
export const dataSafetyFindings = (cluster: Cluster): Finding[] => [
  ...cluster.nodes.flatMap((node) => lossFindings(cluster, node)),
  ...cluster.holds.map((hold) => heldFinding(cluster, hold)),
];
