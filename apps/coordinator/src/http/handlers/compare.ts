import { offload } from '../../services/planning/offload.ts';
import type { Handlers } from '../handler.ts';

export const compareHandlers = {
  compareStrategies: ({ body }) => offload('compare', body),
} satisfies Partial<Handlers>;
