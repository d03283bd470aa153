import { z } from 'zod';
import { type Check, checkSchema } from '../wire/check.ts';

/** An operator may accept a failure of these checks. A failure of any other means that the change cannot work. */
const ACCEPTABLE_CHECKS = [
  ...['outside-clients', 'durability', 'eviction', 'busy-keys', 'cross-slot', 'memory', 'clock', 'kept-keys'],
  ...[
    'modules',
    'keyspace-events',
    'starts-as-replica',
    'min-replicas',
    'replica-priority',
    'writable-replica',
    'stale-data',
  ],
  ...['version', 'commands', 'databases', 'limits', 'tls'],
];

export const acceptSchema = z
  .array(
    z
      .string()
      .trim()
      .toLowerCase()
      .refine((name) => ACCEPTABLE_CHECKS.includes(name), `Only ${ACCEPTABLE_CHECKS.join(', ')} can be accepted`),
  )
  .max(100)
  .optional()
  .describe('Checks whose failure is not to stop this change.');

export const concernsSchema = z.array(checkSchema).describe('The checks that did not pass.');

/** The checks to accept so that a change can go ahead. Empty if none failed, or if one failed that cannot be accepted. */
export function acceptableFailures({ checks = [] }: { checks?: Check[] }): string[] {
  const failed = new Set(checks.filter(({ verdict }) => verdict === 'fail').map(({ name }) => name));
  return [...failed].every((name) => ACCEPTABLE_CHECKS.includes(name)) ? [...failed] : [];
}
