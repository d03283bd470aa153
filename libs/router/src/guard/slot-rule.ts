import { type GlobStep, type KeyMapping, keyRangeOfSlots, parseGlob } from '@slotwise/placement';
import type { Topology } from '../topology.ts';

const BYTES = Array.from({ length: 256 }, (_, byte) => byte);

/** One byte in a Lua pattern, as a latin1 character. */
const literal = (byte: number) =>
  byte === 0 ? '%z' : String.fromCharCode(byte).replace(/[!-/:-@[-`{-~]/, (sign) => `%${sign}`);

function patternOfStep(step: GlobStep): string {
  if (step === 'star') return '.*';
  const taken = BYTES.filter((byte) => step[byte]);
  if (taken.length === 1) return literal(taken[0]!);
  if (taken.length === BYTES.length) return '.';
  if (taken.length === 0) return '%f[%z]%Z';
  const isNegated = step[0xff] === 1;
  const listed = isNegated ? BYTES.filter((byte) => !step[byte]) : taken;
  return `[${isNegated ? '^' : ''}${listed.map(literal).join('')}]`;
}

const patternOfGlob = (glob: string) =>
  Buffer.from(`^${parseGlob(glob).map(patternOfStep).join('')}$`, 'latin1').toString();

function ruleOfMapping(mapping: KeyMapping): object {
  const marks = mapping.type === 'twemproxy' ? mapping.hashTag : '{}';
  const [open, close] = Array.from(marks ?? '', (mark) => literal(mark.charCodeAt(0)));
  const groups = Object.entries(mapping.groups ?? {}).sort(([a], [b]) => Buffer.from(a).compare(Buffer.from(b)));
  return {
    groups: groups.flatMap(([name, globs]) => globs.map((glob) => [patternOfGlob(glob), name])),
    tag: open && `^[^${open}]*${open}([^${close}]*)${close}`,
    width: mapping.type === 'numeric' ? mapping.width : undefined,
  };
}

/** Caches each key mapping's rule, by the `slotOf` function that all maps with that mapping share. */
const rules = new WeakMap<Topology['slotOf'], string>();

/** Tells a script's guard which keys are sure to share its slot. It is empty where the script may touch any key. */
export function slotRule({ map: { keyMapping }, slotOf, isUndivided }: Topology, slot: number | undefined): string {
  if (isUndivided || slot === undefined) return '';
  let rule = rules.get(slotOf);
  if (rule === undefined) rules.set(slotOf, (rule = JSON.stringify(ruleOfMapping(keyMapping))));
  if (keyMapping.type !== 'lexical') return rule;
  const { from, to } = keyRangeOfSlots(keyMapping, slot, slot + 1)!;
  return `${rule.slice(0, -1)},${JSON.stringify({ from: from ?? '', to }).slice(1)}`;
}
