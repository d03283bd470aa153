import { type KeyMapping, keyRangeOfSlots, parseGlob, spreadPatterns, spreadsEveryKey } from '@slotwise/placement';
import type { Database } from '../databases.ts';
import type { Router } from '../routing/router.ts';

const BYTES = Array.from({ length: 256 }, (_, byte) => byte);

/** One byte in a Lua pattern, as a latin1 character. */
const literal = (byte: number) =>
  byte === 0 ? '%z' : String.fromCharCode(byte).replace(/[!-/:-@[-`{-~]/, (sign) => `%${sign}`);

function patternOfByte(step: Uint8Array): string {
  const taken = BYTES.filter((byte) => step[byte]);
  if (taken.length === 1) return literal(taken[0]!);
  if (taken.length === BYTES.length) return '.';
  if (taken.length === 0) return '%f[%z]%Z';
  const isNegated = step[0xff] === 1;
  const listed = isNegated ? BYTES.filter((byte) => !step[byte]) : taken;
  return `[${isNegated ? '^' : ''}${listed.map(literal).join('')}]`;
}

/**
 * The Lua patterns of what lies between a glob's stars, which the guard finds one after another. In one pattern, each
 * star would multiply the time that Lua backtracks by the length of the key.
 */
function piecesOfGlob(glob: string): string[] {
  const pieces = ['^'];
  for (const step of parseGlob(glob)) pieces.push(step === 'star' ? '' : pieces.pop()! + patternOfByte(step));
  pieces.push(`${pieces.pop()}$`);
  return pieces
    .filter((piece) => piece !== '^' && piece !== '$')
    .map((piece) => Buffer.from(piece, 'latin1').toString());
}

function ruleOfMapping(mapping: KeyMapping, db: number): object {
  const marks = mapping.type === 'twemproxy' ? mapping.hashTag : '{}';
  const [open, close] = Array.from(marks ?? '', (mark) => literal(mark.charCodeAt(0)));
  const groups = Object.entries(mapping.groups ?? {}).sort(([a], [b]) => Buffer.from(a).compare(Buffer.from(b)));
  return {
    groups: groups.flatMap(([name, globs]) => globs.map((glob) => [piecesOfGlob(glob), name])),
    spread: spreadsEveryKey(mapping, db) ? undefined : spreadPatterns(mapping, db)?.map(piecesOfGlob),
    tag: open && `^[^${open}]*${open}([^${close}]*)${close}`,
    width: mapping.type === 'numeric' ? mapping.width : undefined,
  };
}

const rules = new WeakMap<Database, string>();

/** Tells a script's guard which keys are sure to share its slot. It is empty where the script may touch any key. */
export function slotRule({ topology, database, context }: Router, slot: number | undefined): string {
  if (topology.isUndivided || database.onlySlot !== undefined || slot === undefined) return '';
  const { keyMapping } = topology.map;
  let rule = rules.get(database);
  if (rule === undefined) rules.set(database, (rule = JSON.stringify(ruleOfMapping(keyMapping, context.db))));
  // A home may lie beyond the last range.
  const range = keyMapping.type === 'lexical' && keyRangeOfSlots(keyMapping, slot, slot + 1);
  if (!range) return rule;
  const { from, to } = range;
  return `${rule.slice(0, -1)},${JSON.stringify({ from: from ?? '', to }).slice(1)}`;
}
