import type { z } from 'zod';

const ISSUES_SHOWN = 5;

/** Writes a field's path as text, such as `nodes[2].url`. */
const fieldName = (path: readonly PropertyKey[]): string =>
  path.map((step, i) => (typeof step === 'number' ? `[${step}]` : `${i === 0 ? '' : '.'}${String(step)}`)).join('');

const UNITS: Record<string, string> = { array: 'item', string: 'character' };

function bound(side: string, limit: number | bigint, origin: string): string {
  const unit = UNITS[origin];
  return `expected ${side} ${limit}${unit ? ` ${unit}${limit === 1 ? '' : 's'}` : ''}`;
}

const oneOf = (choices: unknown[]) => `expected one of ${choices.join(', ')}`;

/** Takes the place of zod's own messages. Zod asks for it only where a schema has no message of its own. */
function inPlainWords(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'too_big') return bound(issue.inclusive ? 'at most' : 'less than', issue.maximum, issue.origin);
  if (issue.code === 'too_small') return bound(issue.inclusive ? 'at least' : 'more than', issue.minimum, issue.origin);
  if (issue.code === 'invalid_value' && issue.values.length > 1) return oneOf(issue.values);
  if (issue.code === 'invalid_union' && Array.isArray(issue.options)) return oneOf(issue.options);
}

/** The options with which to parse whatever is to be described here. */
export const FOR_DESCRIBING = { reportInput: true, error: inPlainWords };

function problemOf(issue: z.core.$ZodIssue): string {
  // Zod bounds every integer by the largest that is exact, which means nothing to whoever typed the number.
  if (issue.code === 'too_big' && issue.maximum === Number.MAX_SAFE_INTEGER) return 'the number is too large';
  if (issue.code === 'too_small' && issue.minimum === Number.MIN_SAFE_INTEGER) return 'the number is too small';
  return issue.message.replace(/^Invalid input: /, '').slice(0, 300);
}

/** Describes one issue by its field, never its value. */
export function describeIssue(issue: z.core.$ZodIssue, whole: string, nameOf = fieldName): string {
  const field = nameOf(issue.path) || whole;
  return issue.code === 'invalid_type' && issue.input === undefined
    ? `${field} is missing.`
    : `${field}: ${problemOf(issue)}.`;
}

export function describeIssues({ issues }: z.ZodError, whole: string, nameOf = fieldName): string {
  // One value can break several rules, and the first says enough.
  const firsts = issues.filter(({ path }, i) => i === 0 || fieldName(path) !== fieldName(issues[i - 1]!.path));
  const shown = firsts.slice(0, ISSUES_SHOWN).map((issue) => describeIssue(issue, whole, nameOf));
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

/** What follows the name of a record is the name of a node, a group or a database, which stays as it was typed. */
const RECORD_WORDS = new Map<PropertyKey, string>([
  ['weights', 'The weight of'],
  ['groups', 'The group'],
  ['spread', 'Database'],
]);

const inWords = (field: string) =>
  FIELD_WORDS.get(field) ?? field.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`);

/** Names a field for someone who never saw the request: `addNodes[0].id` is "The name of new node 1". */
export function fieldInWords(path: readonly PropertyKey[]): string {
  const at = path.findIndex((step) => RECORD_WORDS.has(step));
  if (at >= 0 && at + 1 < path.length) return `${RECORD_WORDS.get(path[at]!)} ${String(path[at + 1])}`;
  const steps = path.flatMap((step, i) => {
    const index = path[i + 1];
    if (typeof step !== 'string') return [];
    return typeof index === 'number' ? `${inWords(step).replace(/s$/, '')} ${index + 1}` : `the ${inWords(step)}`;
  });
  const words = steps.reverse().join(' of ');
  return words.charAt(0).toUpperCase() + words.slice(1);
}
