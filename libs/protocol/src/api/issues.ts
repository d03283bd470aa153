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

/** Zod's own messages in everyday words. One that a schema gives stays as it is. */
function plainly(issue: z.core.$ZodIssue): string {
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
  return `${field}: ${plainly(issue).slice(0, 300)}.`;
}

export function describeIssues({ issues }: z.ZodError, whole: string): string {
  const shown = issues.slice(0, ISSUES_SHOWN).map((issue) => describeIssue(issue, whole));
  if (issues.length > ISSUES_SHOWN) shown.push(`And ${issues.length - ISSUES_SHOWN} more.`);
  return shown.join(' ');
}
