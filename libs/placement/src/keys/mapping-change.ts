// Which names get another slot when groups or spread patterns change. It is worked out from the patterns alone, by
// walking the automata of both mappings side by side with one that follows a name's hash tag.
import { PlacementError } from '../errors.ts';
import { parseGlob } from './glob.ts';
import { createGroupMatcher, type GroupMatcher, NO_GROUP } from './group-matcher.ts';
import { compileGroups } from './groups.ts';
import { createKeyMapper, groupSlots } from './key-mapper.ts';
import type { KeyMapping } from './key-mapping.ts';
import { databasesOf, homeSlot, isWhole, spreadPatterns } from './spread.ts';

/** Some slots, or `many` for names that the mapping's rule scatters. */
export type SomeSlots = number[] | 'many';

/** The slots that the names which change slot had, and those that they get. Both are empty if no name changes. */
export interface MappingChange {
  from: SomeSlots;
  to: SomeSlots;
  /** One of the shortest such names, without a hash tag if that can be. */
  example?: { db: number; name: Uint8Array };
}

const MAX_STATES = 100_000;
/** The bytes in the order in which an example prefers them. */
const BYTES = /* @__PURE__ */ Array.from({ length: 256 }, (_, index) => (index + 0x61) & 0xff);

/** How far a name has come with its hash tag. An empty tag does not count, and nor does any after it. */
type TagPhase = 'before' | 'opened' | 'inside' | 'tagged' | 'never';

/** All the names that leave every automaton in the same state. */
interface Names {
  states: number[];
  phase: TagPhase;
  /** A shortest one, and its tag so far. */
  name: number[];
  tag: string;
  areSeveral: boolean;
  haveSeveralTags: boolean;
}

function phaseAfter(phase: TagPhase, byte: number, [opener, closer]: number[]): TagPhase {
  if (phase === 'before') return byte === opener ? 'opened' : phase;
  if (phase === 'opened') return byte === closer ? 'never' : 'inside';
  return phase === 'inside' && byte === closer ? 'tagged' : phase;
}

/** Sorts all possible names by what the matchers and the hash tag make of them, the shortest first. */
function sortNames(matchers: GroupMatcher[], marks: number[]): Names[] {
  const kinds = new Map<string, { byte: number; count: number }>();
  for (const byte of BYTES) {
    const id = [marks.indexOf(byte), ...matchers.map(({ columnOf }) => columnOf[byte])].join();
    kinds.set(id, { byte: kinds.get(id)?.byte ?? byte, count: (kinds.get(id)?.count ?? 0) + 1 });
  }
  const states = matchers.map(({ start }) => start);
  const first: Names = { states, phase: 'before', name: [], tag: '', areSeveral: false, haveSeveralTags: false };
  const found = new Map([[[first.phase, ...states].join(), first]]);
  // Names are visited again when they turn out to be several, since those that continue them then are too.
  const due = new Set([first]);
  for (const names of due) {
    due.delete(names);
    for (const { byte, count } of kinds.values()) {
      const states = matchers.map(({ next, columnOf }, index) => next[names.states[index]! + columnOf[byte]!]!);
      const phase = phaseAfter(names.phase, byte, marks);
      const tag = phase === 'inside' ? names.tag + String.fromCharCode(byte) : names.tag;
      const id = [phase, ...states].join();
      const known = found.get(id);
      const next = known ?? { ...first, states, phase, name: [...names.name, byte], tag };
      const isSameName = next.name.length === names.name.length + 1 && next.name.at(-1) === byte;
      const isOther = !isSameName || names.name.some((each, index) => each !== next.name[index]);
      const areSeveral = next.areSeveral || names.areSeveral || count > 1 || isOther;
      const haveSeveralTags =
        next.haveSeveralTags || names.haveSeveralTags || (phase === 'inside' && count > 1) || tag !== next.tag;
      if (known?.areSeveral === areSeveral && known.haveSeveralTags === haveSeveralTags) continue;
      found.set(id, Object.assign(next, { areSeveral, haveSeveralTags }));
      due.add(next);
    }
    if (found.size > MAX_STATES) {
      throw new PlacementError('limit-exceeded', 'These mappings are too intricate to compare. Change fewer patterns.');
    }
  }
  return [...found.values()];
}

/** A mapping's two matchers for one database, and the slot that their states pin a name to, if they do. */
function readerOf(mapping: KeyMapping, db: number) {
  const { names, matcher: groups } = compileGroups((!isWhole(mapping, db) && mapping.groups) || {});
  const spread = createGroupMatcher([spreadPatterns(mapping, db)!.map(parseGlob)]);
  const slots = groupSlots(mapping);
  function pinnedSlot([inGroups, inSpread]: number[], phase: TagPhase): number | undefined {
    const group = names[groups.groupAt(inGroups!)];
    if (group !== undefined) return slots.get(group);
    const isSpread = !isWhole(mapping, db) && (phase === 'tagged' || spread.groupAt(inSpread!) !== NO_GROUP);
    return isSpread ? undefined : homeSlot(db);
  }
  return { matchers: [groups, spread], pinnedSlot, slotOf: createKeyMapper(mapping, db).slotOf };
}

/** The databases in which a name may change slot. */
export function databasesRemapped({ before, after }: Record<'before' | 'after', KeyMapping>): number[] {
  const rulesIn = (mapping: KeyMapping, db: number) =>
    JSON.stringify([spreadPatterns(mapping, db), isWhole(mapping, db) || mapping.groups]);
  return databasesOf(before).filter((db) => rulesIn(before, db) !== rulesIn(after, db));
}

const someSlots = (slots: Set<number | undefined>): SomeSlots =>
  slots.has(undefined) ? 'many' : [...(slots as Set<number>)].sort((a, b) => a - b);

/**
 * Compares two mappings that differ only in their groups and spread patterns. Names that the rule places count as having
 * many slots, unless they are one name or share a hash tag.
 */
export function judgeMappingChange(before: KeyMapping, after: KeyMapping): MappingChange {
  const tagMarks = before.type === 'twemproxy' ? (before.hashTag ?? '') : '{}';
  const marks = Array.from(tagMarks, (mark) => mark.charCodeAt(0));
  const [from, to] = [new Set<number | undefined>(), new Set<number | undefined>()];
  const sorted = new Map<string, Names[]>();
  let example: MappingChange['example'];
  let plainExample: MappingChange['example'];
  for (const db of databasesRemapped({ before, after })) {
    const [was, will] = [readerOf(before, db), readerOf(after, db)];
    const patterns = JSON.stringify([spreadPatterns(before, db), spreadPatterns(after, db)]);
    if (!sorted.has(patterns)) sorted.set(patterns, sortNames([...was.matchers, ...will.matchers], marks));
    for (const { states, phase, name: bytes, areSeveral, haveSeveralTags } of sorted.get(patterns)!) {
      const name = Uint8Array.from(bytes);
      const [had, gets] = [was.slotOf(name), will.slotOf(name)];
      const areScattered = phase === 'tagged' ? haveSeveralTags : areSeveral;
      const former = areScattered ? was.pinnedSlot(states, phase) : had;
      const later = areScattered ? will.pinnedSlot(states.slice(2), phase) : gets;
      if (former === later) continue;
      from.add(former);
      to.add(later);
      if (had === gets) continue;
      example ??= { db, name };
      if (phase === 'before' && name.length > 0) plainExample ??= { db, name };
    }
  }
  return { from: someSlots(from), to: someSlots(to), example: plainExample ?? example };
}
