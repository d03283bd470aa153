// What a migration's report says of the servers that it removed: whether they can be switched off.
import type { MigrationReport } from '@slotwise/protocol';
import type { Cluster, PlacedNode, StoredPlan } from '../model/records.ts';
import type { ServerContents } from '../model/servers.ts';

export const UNCHECKED = 'It could not be reached to check what is left on it. Look at it before you discard its data.';

export function removedNodes({ from, to }: StoredPlan): PlacedNode[] {
  const staying = new Set(to.nodes.map(({ id }) => id));
  return from.nodes.filter(({ id }) => !staying.has(id));
}

/** Why a server that is a node of this cluster has to stay on, with what to do about it. */
export function whyStillMember({ name, holds, nodes }: Cluster, id: string): string {
  const remove = `slotwise node remove ${name} ${id}`;
  if (nodes.some((node) => node.id === id && (node.slots !== '' || node.weight > 0)))
    return `It is node ${id} of ${name} now.`;
  if (!holds.some(({ node }) => node === id)) return `It is still in the cluster, with no slots. Run: ${remove}`;
  return `It stayed in the cluster, because it holds keys that may be last copies. Settle them with slotwise check ${name}, then run: ${remove}`;
}

/** What is left on a server that is no longer a node, or undefined if nothing is. */
export function whyInUse({ cluster, databases, clients }: ServerContents): string | undefined {
  if (cluster !== undefined) return `It serves the cluster ${cluster}.`;
  const keys = databases.map(({ database, keys }) => `${keys.toLocaleString('en')} in database ${database}`);
  const reasons = [
    keys.length > 0 && `It still holds keys: ${keys.join(', ')}. Move or delete them first.`,
    clients.length > 0 && `Clients still use it: ${clients.join(', ')}. Move them first.`,
  ];
  return reasons.filter(Boolean).join(' ') || undefined;
}

type Verdicts = Pick<MigrationReport, 'safeToSwitchOff' | 'notSafeToSwitchOff'>;

/** Sorts nodes into a report's two lists, by whether there is a reason to leave them on. */
export const switchOffVerdicts = (nodes: { node: string; reason: string | undefined }[]): Verdicts => ({
  safeToSwitchOff: nodes.flatMap(({ node, reason }) => (reason ? [] : node)),
  notSafeToSwitchOff: nodes.flatMap(({ node, reason }) => (reason ? { node, reason } : [])),
});
