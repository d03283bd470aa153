import type { Check } from '@slotwise/protocol';

/** Turns the failures that an operator has accepted into warnings, so that they stay in view and stop nothing. */
export function withAccepted(checks: Check[], accept: readonly string[] = []): Check[] {
  return checks.map((check) =>
    check.verdict === 'fail' && accept.includes(check.name) ? { ...check, verdict: 'warn', accepted: true } : check,
  );
}
