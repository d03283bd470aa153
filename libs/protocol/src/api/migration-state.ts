import { z } from 'zod';

export const migrationStateSchema = z.enum(['queued', 'running', 'paused', 'completed', 'aborted', 'failed']);
