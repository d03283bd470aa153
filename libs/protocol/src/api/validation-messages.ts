import type { z } from 'zod';

const ISSUES_SHOWN = 5;

/** Writes a field's path as text, such as `nodes[2].url`. */
export const fieldName = (path: readonly PropertyKey[]): string =>
  path.map((step, i) => (typeof step === 'number' ? `[${step}]` : `${i === 0 ? '' : '.'}${String(step)}`)).join('');

const UNITS: Record<string, string> = { array: 'item', string: 'character' };

function bound(side: string, limit: number | bigint, origin: string): string {
  const unit = UNITS[origin];
  return `expected ${side} ${limit}${unit ? ` ${unit}${limit === 1 ? '' : 's'}` : ''}`;
}

/** Rewords zod's own messages. A schema's custom message stays as it is. */
function inPlainWords(issue: z.core.$ZodIssue): string {
  // Zod bounds every integer by the largest that is exact, which means nothing to whoever typed the number.
  if (issue.code === 'too_big' && issue.maximum === Number.MAX_SAFE_INTEGER) return 'the number is too large';
  if (issue.code === 'too_small' && issue.minimum === Number.MIN_SAFE_INTEGER) return 'the number is too small';
  if (issue.code === 'too_big' && issue.message.startsWith('Too big')) {
    return bound(issue.inclusive ? 'at most' : 'less than', issue.maximum, issue.origin);
  }
  if (issue.code === 'too_small' && issue.message.startsWith('Too small')) {
    return bound(issue.inclusive ? 'at least' : 'more than', issue.minimum, issue.origin);
  }
  const [, choices] =
    /^Invalid (?:discriminator value\. Expected|option: expected one of) (.*)/.exec(issue.message) ?? [];
  if (choices) return `expected one of ${choices.replace(/['"]/g, '').replace(/ ?\| ?/g, ', ')}`;
  return issue.message.replace(/^Invalid input: /, '');
}

/** Describes one issue by its field, never its value. Parse with `reportInput` to tell "missing" from "wrong". */
export function describeIssue(issue: z.core.$ZodIssue, whole: string): string {
  const field = fieldName(issue.path) || whole;
  if (issue.code === 'invalid_type' && issue.input === undefined) return `${field} is missing.`;
  return `${field}: ${inPlainWords(issue).slice(0, 300)}.`;
}

export function describeIssues({ issues }: z.ZodError, whole: string): string {
  // One value can break several rules, and the first says enough.
  const firsts = issues.filter(({ path }, i) => i === 0 || fieldName(path) !== fieldName(issues[i - 1]!.path));
  const shown = firsts.slice(0, ISSUES_SHOWN).map((issue) => describeIssue(issue, whole));
  if (firsts.length > ISSUES_SHOWN) shown.push(`And ${firsts.length - ISSUES_SHOWN} more.`);
  return shown.join(' ');
}

/** What people call a field, or one item of a list, where that is not the field's own name. */
const FIELD_WORDS = new Map([
  ['id', 'name'],
  ['url', 'address'],
  ['addNodes', 'new node'],
  ['addSpares', 'spare'],
  ['removeNodes', 'removed node'],
  ['to', 'target'],
  ['maxId', 'highest id'],
  ['maxBytesPerSecond', 'rate limit in bytes a second'],
  ['maxFreezeMs', 'longest freeze in milliseconds'],
]);

const FIELD_AT_START = /(?<=^|\. )[a-z][A-Za-z]*(?:\[\d+\]|\.[^\s[]+?)*(?=: | is missing\.)/g;

const inWords = (field: string) =>
  FIELD_WORDS.get(field) ?? field.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

function pathInWords(path: string): string {
  // What follows the name of a record is a node's or a group's name, which stays as it was typed.
  const [, record, key] = /\b(weight|group)s\.(.+?)(?:\[\d+\])?$/.exec(path) ?? [];
  if (record) return record === 'weight' ? `The weight of ${key}` : `The group ${key}`;
  const steps = Array.from(path.matchAll(/([^.[\]]+)(?:\[(\d+)\])?/g), ([, field, index]) =>
    index ? `${inWords(field!).replace(/s$/, '')} ${Number(index) + 1}` : `the ${inWords(field!)}`,
  );
  const words = steps.reverse().join(' of ');
  return words.charAt(0).toUpperCase() + words.slice(1);
}

/** Rewords `describeIssues` for someone who never saw the request: `addNodes[0].id` is "The name of new node 1". */
export const withFieldsInWords = (message: string): string => message.replace(FIELD_AT_START, pathInWords);
