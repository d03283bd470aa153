import type { EventSourceMessage } from 'eventsource-parser';
import type { ClusterMap, MapNode } from './map.ts';

/** What turns the map of version `base` into a later one: the fields that differ, and the nodes that differ. */
export type MapChange = Partial<ClusterMap> & { base: number; nodes: MapNode[] };

const differs = (a: unknown, b: unknown) => a !== b && JSON.stringify(a) !== JSON.stringify(b);

/** Gives the change between two maps, or undefined if nodes joined or left, which needs a whole map. */
export function changeBetween(before: ClusterMap, after: ClusterMap): MapChange | undefined {
  const outline = (map: ClusterMap) => [Object.keys(map), map.nodes.map(({ id }) => id)];
  if (differs(outline(before), outline(after))) return undefined;
  const fields = Object.entries(after).filter(([field, value]) => differs(value, before[field as keyof ClusterMap]));
  const nodes = after.nodes.filter((node, place) => differs(node, before.nodes[place]));
  return { base: before.version, ...Object.fromEntries(fields), nodes };
}

/**
 * Turns one stream's `map` and `map-change` events into whole maps, still unchecked against `mapSchema`. It throws
 * on a change to a map that it has not seen, which ends the stream; the next one begins with a whole map.
 */
export function mapEvents(onMap: (map: unknown) => void): (event: EventSourceMessage) => void {
  let map: ClusterMap | undefined;
  return ({ event, data }) => {
    if (event === 'map') onMap((map = JSON.parse(data) as ClusterMap));
    if (event !== 'map-change') return;
    const { base, nodes, ...fields } = JSON.parse(data) as MapChange;
    if (map?.version !== base) throw new Error(`The stream changed map ${base}, which it never sent.`);
    const changed = new Map(nodes.map((node) => [node.id, node]));
    onMap((map = { ...map, ...fields, nodes: map.nodes.map((node) => changed.get(node.id) ?? node) }));
  };
}
