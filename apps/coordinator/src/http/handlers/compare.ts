import { offload } from '../../plan/offload.ts';
import type { Handlers } from '../handler.ts';

export const compareHandlers = {
  compareStrategies: ({ body }) => offload('compare', body),
} satisfies Partial<Handlers>;
