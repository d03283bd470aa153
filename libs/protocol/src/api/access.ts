import { z } from 'zod';
import { ALLOW, nameSchema, pageOf, pageQuerySchema, roleSchema, type Route, timeSchema, looseEnum } from './route.ts';

/** A request that changes something with a session cookie must carry the session's `csrfToken` in this header. */
export const CSRF_HEADER = 'x-slotwise-csrf';

export const tokenSchema = z.object({
  id: z.string(),
  name: z.string(),
  role: roleSchema,
  cluster: z.string().optional(),
  createdAt: timeSchema,
});

export const sessionSchema = z.object({ name: z.string(), role: roleSchema, csrfToken: z.string() });

export const auditEntrySchema = z.object({
  id: z.int(),
  at: timeSchema,
  actor: z.string(),
  action: z.string(),
  cluster: z.string().optional(),
  detail: z.string(),
});

export type Token = z.output<typeof tokenSchema>;
export type Session = z.output<typeof sessionSchema>;
export type AuditEntry = z.output<typeof auditEntrySchema>;

export const accessRoutes = {
  createToken: {
    method: 'POST',
    path: '/v1/tokens',
    summary: 'Make a token, which is shown once',
    allow: ALLOW.admin,
    body: z.strictObject({
      name: z
        .string()
        .trim()
        .min(1)
        .max(100)
        .regex(/^\P{Cc}*$/u, 'Use one line of text'),
      role: looseEnum(['admin', 'viewer', 'client']),
      cluster: nameSchema.optional(),
    }),
    status: 201,
    response: tokenSchema.extend({ token: z.string() }),
  },
  listTokens: {
    method: 'GET',
    path: '/v1/tokens',
    summary: 'List tokens',
    allow: ALLOW.admin,
    query: pageQuerySchema,
    response: pageOf(tokenSchema),
  },
  revokeToken: { method: 'DELETE', path: '/v1/tokens/:id', summary: 'Revoke a token', allow: ALLOW.admin, status: 204 },
  signIn: {
    method: 'POST',
    path: '/v1/session',
    summary: 'Trade an admin or viewer token for a console session cookie',
    allow: 'open',
    body: z.strictObject({ token: z.string().trim().max(1000) }),
    bodyLimit: 4096,
    response: sessionSchema,
  },
  getSession: { method: 'GET', path: '/v1/session', summary: 'Who I am', allow: ALLOW.read, response: sessionSchema },
  signOut: { method: 'DELETE', path: '/v1/session', summary: 'End the session', allow: ALLOW.read, status: 204 },
  listAudit: {
    method: 'GET',
    path: '/v1/audit',
    summary: 'Every change, newest first',
    allow: ALLOW.read,
    query: pageQuerySchema.extend({
      cluster: z.string().optional(),
      search: z
        .string()
        .max(200)
        .regex(/^[^\0]*$/, 'Use text')
        .optional()
        .describe('Words that must each be in the actor, action, cluster or detail.'),
    }),
    response: pageOf(auditEntrySchema),
  },
} as const satisfies Record<string, Route>;
