// The changes of the key mapping that the rig makes, again and again.
import { GROUPED_TAG, MAPPING, slotOf } from './traffic/keys.ts';

/** Names for the busy group. A new cluster of three has their slots on n1, n2 and n3 in turn. */
const GROUP_NAMES = ['b', 'c', 'e', 'f', 'k', 'h'];
const LOOSE_KEYS = 12;
/** A pattern has at most 200 bytes. */
const LONGEST_PREFIX = 190;

const busyGroup = ({ groups }) => Object.entries(groups).find(([name]) => name !== 'unused');

/**
 * Renames the busy group, which takes its keys to another node, and narrows it, which scatters the `loose` keys over all
 * nodes. Gives nothing if every name has its slot on one node.
 */
export function regroup({ map: { keyMapping }, table }, to) {
  const [name, patterns] = busyGroup(keyMapping);
  const isFit = (each) => (to ? table[slotOf(each)] === to : table[slotOf(each)] !== table[slotOf(name)]);
  const next = GROUP_NAMES.find(isFit);
  const prefix = patterns.find((pattern) => pattern.startsWith('loose')).slice(0, -1);
  const groups = {
    unused: keyMapping.groups.unused,
    [next]: [`${GROUPED_TAG}*`, `${`${prefix}:`.slice(0, LONGEST_PREFIX)}*`],
  };
  const loose = Array.from({ length: LOOSE_KEYS }, (_, index) => `${prefix}idle:${index}`);
  return next && { keyMapping: { ...MAPPING, groups }, loose };
}

/** Groups names that lie in many slots, and that no key has. */
export function groupUnused({ map: { keyMapping, version } }) {
  return { keyMapping: { ...MAPPING, groups: { ...keyMapping.groups, unused: [`unused:${version}:*`] } } };
}
