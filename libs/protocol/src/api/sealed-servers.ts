import { z } from 'zod';

export const stillSealedSchema = z.object({
  node: z.string(),
  address: z.string(),
  signInAs: z.string().optional(),
  commands: z.array(z.string()),
});

export type StillSealed = z.output<typeof stillSealedSchema>;

/** The lines that tell how to open a server. */
export const describeSealed = ({ node, address, signInAs, commands }: StillSealed, verb = 'stays'): string[] => [
  `The server of ${node} at ${address} ${verb} sealed. To open it, run this at its redis-cli prompt${signInAs ? `, as ${signInAs}` : ''}:`,
  ...commands.map((command) => `  ${command}`),
];

/** What a preview says of a plan that `seals`. */
export const SEAL_NOTICE =
  'This migration seals the servers, even if it is aborted. Programs that bypass Slotwise then get errors, unless their user is trusted.';
