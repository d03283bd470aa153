// What follows a failed attempt at a migration.
import { SlotwiseError } from '@slotwise/protocol';
import { FatalError } from '../model/migration-states.ts';
import type { Cluster } from '../model/records.ts';

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
/** How long to wait in all for one lasting fault to pass. Sentinel needs 30 s just to notice one. */
const PATIENCE_MS = { plain: 20_000, sentinel: 120_000 };

function isFatal(error: unknown): boolean {
  if (!(error instanceof SlotwiseError)) return error instanceof FatalError;
  if ('reply' in error) return String(error.reply).includes('OOM');
  return ['node-not-empty', 'node-foreign', 'node-duplicate', 'node-map-newer'].includes(error.code);
}

/** How long to wait before the next attempt, after `waitedMs` for the same fault. Undefined means that the migration fails. */
export function retryDelayMs({ nodes }: Cluster, error: unknown, waitedMs: number): number | undefined {
  const patienceMs = nodes.some(({ sentinel }) => sentinel) ? PATIENCE_MS.sentinel : PATIENCE_MS.plain;
  return isFatal(error) || waitedMs >= patienceMs ? undefined : Math.min(waitedMs + FIRST_RETRY_MS, LONGEST_RETRY_MS);
}
