import { z } from 'zod';

export const checkSchema = z.object({
  name: z.string(),
  verdict: z.enum(['pass', 'warn', 'fail']),
  message: z.string(),
  node: z.string().optional(),
  accepted: z.boolean().optional().describe('It failed, and only warns because the request accepts it.'),
});

export type Check = z.output<typeof checkSchema>;
