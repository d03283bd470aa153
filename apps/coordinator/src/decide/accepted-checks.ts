import { acceptableFailures, type Check, SlotwiseError } from '@slotwise/protocol';

/** Turns the failures that an operator has accepted into warnings, so that they stay in view and stop nothing. */
export function withAccepted(checks: Check[], accept: readonly string[] = []): Check[] {
  return checks.map((check) =>
    check.verdict === 'fail' && accept.includes(check.name) ? { ...check, verdict: 'warn', accepted: true } : check,
  );
}

/** Throws unless every failure is accepted, and gives the warnings. */
export function assertAccepted(found: Check[], accept?: readonly string[]): Check[] {
  const checks = withAccepted(found, accept);
  const reasons = checks.filter(({ verdict }) => verdict === 'fail').map(({ message }) => message);
  if (reasons.length === 0) return checks;
  const names = acceptableFailures({ checks });
  const needs = names.length > 0 ? { field: 'accept', value: names.join(',') } : undefined;
  if (needs) reasons.push('To take the risk and go ahead, {needs}');
  throw new SlotwiseError('check-failed', reasons.join('\n'), { checks, needs });
}
