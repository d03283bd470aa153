import { homeName } from '@slotwise/placement';
import { type Databases, type Plan, shellWord } from '@slotwise/protocol';
import { counted, shortened, size, table } from '../format.ts';
import type { Lines } from '../terminal.ts';

/** A database's patterns as they would be typed, or `whole` if it has none. */
export const spreadText = (patterns: readonly string[]): string =>
  patterns.length === 0 ? 'whole' : `spreads ${patterns.map(shellWord).join(' ')}`;

export const databaseLines = ({ items, unsampled }: Databases): Lines => [
  ...table(items, {
    DB: ({ db }) => String(db),
    KEYS: ({ keys }) => keys,
    DATA: ({ bytes }) => size(bytes),
    NODES: ({ nodes }) => shortened(nodes.map(({ id }) => id).join(', '), 30),
    HOME: ({ home }) => home && `slot ${home.slot} on ${home.node}`,
    'KEYS AT HOME': ({ home }) => home?.keys,
    'DATA AT HOME': ({ home }) => home && size(home.bytes),
    MAPPING: ({ spread }) => spreadText(spread),
  }),
  unsampled.length > 0 && `The keys on ${shortened(unsampled.join(', '))} could not be sampled, and are not counted.`,
];

export const movedHomeLines = ({ homes = [] }: Plan): Lines =>
  homes.map(
    (home) =>
      `It moves ${homeName(home)} from ${home.from} to ${home.to}: about ${counted(home.keys, 'key')} and ${size(home.bytes)}.`,
  );
