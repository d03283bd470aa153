import { z } from 'zod';
import { type Check, checkSchema } from './check.ts';

/** Every stable error code of the REST API, with its HTTP status. */
export const ERROR_STATUS = {
  'invalid-request': 400,
  'limit-exceeded': 400,
  unauthorized: 401,
  forbidden: 403,
  'not-found': 404,
  'cluster-not-found': 404,
  'cluster-exists': 409,
  'cluster-split': 409,
  'client-outdated': 409,
  'plan-stale': 409,
  'plan-not-startable': 409,
  'check-failed': 409,
  'migration-in-progress': 409,
  'illegal-transition': 409,
  'node-map-newer': 409,
  'coordinator-conflict': 409,
  'confirmation-needed': 409,
  'node-unreachable': 422,
  'node-auth-failed': 422,
  'node-unsupported': 422,
  'node-rights-missing': 422,
  'node-foreign': 422,
  'node-duplicate': 422,
  'node-not-empty': 422,
  'idempotency-key-reused': 422,
  'too-many-requests': 429,
  internal: 500,
  'coordinator-unreachable': 503,
  'database-unavailable': 503,
  'storage-failed': 507,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

/** An RFC 9457 problem document. */
export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string(),
  detail: z.string(),
  checks: z.array(checkSchema).optional().describe('With `check-failed`: the checks that did not pass.'),
});

export type Problem = z.infer<typeof problemSchema>;

/** A failure that the user can act on. The message names the cause and what to do next, and holds no secret. */
export class SlotwiseError extends Error {
  override readonly name = 'SlotwiseError';
  /** With the code `check-failed`, the checks that did not pass. */
  declare readonly checks?: Check[];

  constructor(
    readonly code: ErrorCode,
    message: string,
    options?: ErrorOptions & { checks?: Check[] },
  ) {
    super(message, options);
    if (options?.checks) this.checks = options.checks;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
