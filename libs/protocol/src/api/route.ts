import { z } from 'zod';

export const roleSchema = z.enum(['admin', 'viewer', 'client']);
export type Role = z.infer<typeof roleSchema>;

/** Who may call a route. A client token is further limited to its own cluster. */
export const ALLOW = {
  admin: ['admin'],
  read: ['admin', 'viewer'],
  sdk: ['admin', 'client'],
  any: ['admin', 'viewer', 'client'],
} as const;

/** One REST route, as data: the server, the typed client and the OpenAPI document are all made from these. */
export interface Route {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  summary: string;
  /** `open` routes need no credentials. */
  allow: readonly Role[] | 'open';
  /** The server refuses any field of a query or body that these schemas do not name. */
  query?: z.ZodObject;
  body?: z.ZodType;
  /** The largest body in bytes, if it is not the default of 4 MiB. */
  bodyLimit?: number;
  /** The status of a success, which is 200 unless given. */
  status?: number;
  /** Absent where the answer is empty, or is not JSON. */
  response?: z.ZodType;
}

export const nameSchema = z
  .string()
  .trim()
  .normalize()
  .regex(
    /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._:-]{0,63}$/u,
    'Use 1 to 64 letters, digits and . _ : -, starting with a letter or digit',
  );

/** An enum that takes any letter case and surrounding spaces. */
export const looseEnum = <const T extends readonly [string, ...string[]]>(words: T) =>
  z.string().trim().toLowerCase().pipe(z.enum(words)).meta({ enum: words }) as unknown as z.ZodType<
    T[number],
    T[number]
  >;

export const timeSchema = z.iso.datetime({ offset: true });

export const pageQuerySchema = z.object({
  limit: z.coerce.number<number>().int().min(1).max(1000).default(100),
  cursor: z.string().optional().describe("The previous page's `next`."),
});

export const pageOf = <T extends z.ZodType>(item: T) => z.object({ items: z.array(item), next: z.string().optional() });

export type PageQuery = z.output<typeof pageQuerySchema>;
export interface Page<T> {
  items: T[];
  next?: string;
}
