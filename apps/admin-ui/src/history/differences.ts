import { parseSlots } from '@slotwise/placement';
import type { ClusterMap, MapNode } from '@slotwise/protocol';
import { formatList, plural } from '../ui/format.ts';

/** How one map differs from the one before it, in sentences. */
export function describeDifferences(from: ClusterMap, to: ClusterMap, slotsMoved: number): string[] {
  const earlier = new Map(from.nodes.map((node) => [node.id, node]));
  const remaining = new Set(to.nodes.map((node) => node.id));
  const say = (nodes: MapNode[], what: string) =>
    nodes.length > 0 && `${formatList(nodes.map(({ id }) => id))} ${what}.`;
  const changedIn = (...fields: (keyof MapNode)[]) =>
    to.nodes.filter(
      (node) => earlier.has(node.id) && fields.some((field) => earlier.get(node.id)![field] !== node[field]),
    );
  const frozen = parseSlots(to.frozen).length;
  const joined = to.nodes.filter(({ id }) => !earlier.has(id));
  const left = from.nodes.filter(({ id }) => !remaining.has(id));

  return [
    slotsMoved > 0 ? `${plural(slotsMoved, 'slot')} changed owner.` : 'No slot changed owner.',
    from.frozen !== to.frozen && (frozen > 0 ? `${plural(frozen, 'slot')} frozen.` : 'The freeze ended.'),
    JSON.stringify(from.keyMapping) !== JSON.stringify(to.keyMapping) && 'The key mapping changed.',
    say(joined, 'joined'),
    say(left, 'left'),
    say(changedIn('host', 'port', 'tls'), 'changed address'),
    say(changedIn('runId'), 'restarted or failed over'),
    say(changedIn('user'), 'got a new data user, which shuts out clients with an older map'),
    from.passwordVersion !== to.passwordVersion && "The SDK's Redis password was rotated.",
  ].filter((sentence) => sentence !== false);
}
