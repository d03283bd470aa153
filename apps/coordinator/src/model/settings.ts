import { SlotwiseError } from '@slotwise/protocol';
import { z } from 'zod';

const milliseconds = (fallback: number) => z.coerce.number().int().min(10).max(86_400_000).default(fallback);
const path = z.string().optional();

const environmentSchema = z.object({
  SLOTWISE_HEALTH_INTERVAL_MS: milliseconds(1000),
  SLOTWISE_DOWN_AFTER_MS: milliseconds(3000),
  SLOTWISE_FAILOVER_AFTER_MS: milliseconds(30_000),
  SLOTWISE_SECRETS_DIR: path,
  SLOTWISE_REDIS_CA_FILE: path,
  SLOTWISE_REDIS_CERT_FILE: path,
  SLOTWISE_REDIS_KEY_FILE: path,
});

/** How the coordinator reaches and watches nodes. An empty variable counts as unset. */
export function readSettings(env: NodeJS.ProcessEnv) {
  const parsed = environmentSchema.safeParse(
    Object.fromEntries(Object.entries(env).filter(([, text]) => text?.trim())),
  );
  if (!parsed.success) {
    const name = String(parsed.error.issues[0]!.path[0]);
    throw new SlotwiseError('invalid-request', `${name} must be a whole number of milliseconds, from 10 to a day.`);
  }
  const set = parsed.data;
  return {
    timings: {
      intervalMs: set.SLOTWISE_HEALTH_INTERVAL_MS,
      downAfterMs: set.SLOTWISE_DOWN_AFTER_MS,
      failoverAfterMs: set.SLOTWISE_FAILOVER_AFTER_MS,
    },
    access: {
      env,
      secretsDir: set.SLOTWISE_SECRETS_DIR,
      tlsFiles: {
        ca: set.SLOTWISE_REDIS_CA_FILE,
        cert: set.SLOTWISE_REDIS_CERT_FILE,
        key: set.SLOTWISE_REDIS_KEY_FILE,
      },
    },
  };
}

export type Timings = ReturnType<typeof readSettings>['timings'];
export type AccessSettings = ReturnType<typeof readSettings>['access'];
