import { z } from 'zod';
import { checkSchema } from './check.ts';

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

/** What an error tells programs, so that none has to read its text. */
const detailsSchema = z.object({
  checks: z.array(checkSchema).optional().describe('With `check-failed`: the checks that did not pass.'),
  needs: z
    .object({ field: z.string(), value: z.string().optional() })
    .optional()
    .describe('The field with which the request would go on.'),
  template: z
    .string()
    .optional()
    .describe('`detail` for someone who never saw the request. `{needs}` stands for how to give that field.'),
  sessionEnded: z
    .boolean()
    .optional()
    .describe("With `unauthorized`: the cookie's session has expired or was revoked."),
});

/** An RFC 9457 problem document. */
export const problemSchema = z.object({
  type: z.string(),
  title: z.string(),
  status: z.int(),
  code: z.string(),
  detail: z.string(),
  ...detailsSchema.shape,
});

export type Problem = z.infer<typeof problemSchema>;
type Details = z.infer<typeof detailsSchema>;
export type Needs = NonNullable<Details['needs']>;

const REST_WORDS: Record<string, string> = {
  unreachable: 'give unreachable=skip',
  addNodes: 'name it in addNodes or addSpares',
  removeNodes: 'A plan with removeNodes',
};

const inRestWords = ({ field, value }: Needs) => REST_WORDS[field] ?? `give ${field}${value ? `: ${value}` : ''}`;

const fill = (template: string, needs: Needs | undefined, inWords: (needs: Needs) => string) =>
  needs ? template.replace('{needs}', () => inWords(needs)) : template;

/** A failure that the user can act on. The message names the cause and what to do next, and holds no secret. */
export class SlotwiseError extends Error {
  override readonly name = 'SlotwiseError';
  declare readonly checks?: Details['checks'];
  declare readonly needs?: Needs;
  declare readonly template?: string;
  declare readonly sessionEnded?: boolean;

  /** With `needs`, the message is a template. */
  constructor(
    readonly code: ErrorCode,
    message: string,
    { cause, ...details }: ErrorOptions & Details = {},
  ) {
    super(fill(message, details.needs, inRestWords), cause === undefined ? undefined : { cause });
    Object.assign(this, details.needs && { template: message }, details);
  }
}

/** An error's message for the user of another interface than the REST API, which has its own words for a field. */
export const wordingOf = (error: unknown, inWords: (needs: Needs) => string): string =>
  error instanceof SlotwiseError && error.template ? fill(error.template, error.needs, inWords) : messageOf(error);

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));
