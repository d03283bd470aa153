import type { z } from 'zod';

const ISSUES_SHOWN = 5;

/** Such as `nodes[2].url`. */
export const fieldName = (path: readonly PropertyKey[]): string =>
  path.map((step, i) => (typeof step === 'number' ? `[${step}]` : `${i === 0 ? '' : '.'}${String(step)}`)).join('');

/** One complaint that names its field, and never a value. Parse with `reportInput` to tell "missing" from "wrong". */
export function describeIssue(issue: z.core.$ZodIssue, whole: string): string {
  const field = fieldName(issue.path) || whole;
  if (issue.code === 'invalid_type' && issue.input === undefined) return `${field} is missing.`;
  return `${field}: ${issue.message.replace(/^Invalid input: /, '').slice(0, 300)}.`;
}

export function describeIssues({ issues }: z.ZodError, whole: string): string {
  const shown = issues.slice(0, ISSUES_SHOWN).map((issue) => describeIssue(issue, whole));
  if (issues.length > ISSUES_SHOWN) shown.push(`And ${issues.length - ISSUES_SHOWN} more.`);
  return shown.join(' ');
}
