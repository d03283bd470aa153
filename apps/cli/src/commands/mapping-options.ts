// The options by which a plan changes the key mapping. Each adds to the present mapping or takes from it.
import { databasesOf, type KeyMapping, parseDatabase, spreadPatterns } from '@slotwise/placement';
import type { PlanRequest } from '@slotwise/protocol';
import type { Command } from 'commander';
import { badInput } from '../exit.ts';
import { pairOf, repeatable } from '../option-values.ts';

export type MappingOptions = Partial<Record<'spread' | 'unspread' | 'group' | 'ungroup', string[]>>;

const repeated = repeatable((text) => text);

export const withMappingOptions = (command: Command): Command =>
  command
    .option('--spread <[db=]pattern>', 'spread these keys; this and the next three may be repeated', repeated)
    .option('--unspread <[db=]pattern>', 'take a pattern off those that a database spreads', repeated)
    .option('--group <name=pattern>', 'add a pattern to a key group, which may be new', repeated)
    .option('--ungroup <name[=pattern]>', 'remove a key group, or one of its patterns', repeated);

export const changesMapping = ({ spread, unspread, group, ungroup }: MappingOptions): boolean =>
  (spread ?? unspread ?? group ?? ungroup) !== undefined;

function without(patterns: string[], pattern: string, owner: string): string[] {
  if (patterns.includes(pattern)) return patterns.filter((each) => each !== pattern);
  throw badInput(`${owner} has no pattern ${pattern}. It has ${patterns.join(' ') || 'none'}.`);
}

export function mappingAfter(present: KeyMapping, options: MappingOptions): PlanRequest['keyMapping'] {
  const spread = new Map(databasesOf(present).map((db) => [db, spreadPatterns(present, db)!]));
  const inDatabase = (text: string) => {
    const [, number = '0', pattern = text] = /^\s*((?:db)?\d+)\s*=(.*)$/is.exec(text) ?? [];
    const db = parseDatabase(number);
    if (!spread.has(db))
      throw badInput(`The cluster lists no database ${db}. It lists ${[...spread.keys()].join(', ')}.`);
    return { db, pattern: pattern.trim(), patterns: spread.get(db)! };
  };
  for (const text of options.unspread ?? []) {
    const { db, pattern, patterns } = inDatabase(text);
    spread.set(db, without(patterns, pattern, `Database ${db}`));
  }
  for (const text of options.spread ?? []) {
    const { db, pattern, patterns } = inDatabase(text);
    spread.set(db, [...patterns, pattern]);
  }

  const groups = new Map(Object.entries(present.groups ?? {}));
  for (const text of options.ungroup ?? []) {
    const { left: name, right: pattern } = text.includes('=')
      ? pairOf('--ungroup', 'jobs')(text)
      : { left: text.trim() };
    if (!groups.has(name)) throw badInput(`The cluster has no group ${name}.`);
    groups.set(name, pattern === undefined ? [] : without(groups.get(name)!, pattern, `The group ${name}`));
  }
  for (const { left: name, right: pattern } of options.group?.map(pairOf('--group', "'jobs=bull:*'")) ?? [])
    groups.set(name, [...(groups.get(name) ?? []), pattern]);
  const kept = [...groups].filter(([, patterns]) => patterns.length > 0);
  return { ...present, groups: Object.fromEntries(kept), spread: Object.fromEntries(spread) };
}
