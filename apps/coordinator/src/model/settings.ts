import { SlotwiseError } from '@slotwise/protocol';
import { z } from 'zod';

const wholeNumber = (least: number, most: number, error: string) =>
  z.coerce.number({ error }).int({ error }).min(least, { error }).max(most, { error });
const milliseconds = (fallback: number) =>
  wholeNumber(10, 86_400_000, 'milliseconds, from 10 to a day').default(fallback);
const path = z.string().optional();

const environmentSchema = z.object({
  SLOTWISE_HEALTH_INTERVAL_MS: milliseconds(1000),
  SLOTWISE_DOWN_AFTER_MS: milliseconds(3000),
  SLOTWISE_FAILOVER_AFTER_MS: milliseconds(30_000),
  SLOTWISE_SPOOL_MB: wholeNumber(1, 2 ** 30, 'megabytes, from 1').default(65_536),
  SLOTWISE_LEASE_MS: milliseconds(1500),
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
    const [
      {
        path: [name],
        message,
      },
    ] = parsed.error.issues as [z.core.$ZodIssue];
    throw new SlotwiseError('invalid-request', `${String(name)} must be a whole number of ${message}.`);
  }
  const set = parsed.data;
  return {
    leaseMs: set.SLOTWISE_LEASE_MS,
    timings: {
      intervalMs: set.SLOTWISE_HEALTH_INTERVAL_MS,
      downAfterMs: set.SLOTWISE_DOWN_AFTER_MS,
      failoverAfterMs: set.SLOTWISE_FAILOVER_AFTER_MS,
    },
    spoolBytes: set.SLOTWISE_SPOOL_MB * 2 ** 20,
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

export type Settings = ReturnType<typeof readSettings>;
export type Timings = Settings['timings'];
export type AccessSettings = Settings['access'];
