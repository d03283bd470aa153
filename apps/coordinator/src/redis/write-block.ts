// A switchover keeps every client from writing to the former primary, by having it ask for more replicas than it can
// have. Unlike CLIENT PAUSE, this does not run out if the coordinator dies, can be observed, and makes nothing hang.
import { type Connection, ignoreRefusal } from './connection.ts';
import { readConfig } from './persistence.ts';

/** It is added to both settings, so that whoever finds the block can work out the operator's own values. */
const BLOCK = 1_000_000;
const [COUNT, LAG] = ['min-replicas-to-write', 'min-replicas-max-lag'] as const;

type Minimum = Partial<Record<typeof COUNT | typeof LAG, string>>;

export const isBlockValue = (value: string | undefined): boolean => Number(value) >= BLOCK;

const isBlock = (config: Minimum) => isBlockValue(config[COUNT]) && isBlockValue(config[LAG]);

const adding = (config: Minimum, amount: number): Minimum => ({
  [COUNT]: String(Number(config[COUNT]) + amount),
  [LAG]: String(Number(config[LAG]) + amount),
});

/** The settings as the operator has made them. */
export const withoutBlock = <T extends Minimum>(config: T): T =>
  isBlock(config) ? { ...config, ...adding(config, -BLOCK) } : config;

export const hasWriteBlock = (admin: Connection): Promise<boolean | undefined> =>
  readConfig(admin, [COUNT, LAG]).then(isBlock, ignoreRefusal);

/** While the block lasts, the server answers every write with NOREPLICAS. */
export async function setWriteBlock(admin: Connection, isWanted: boolean): Promise<void> {
  const config = await readConfig(admin, [COUNT, LAG]);
  if (isBlock(config) === isWanted) return;
  await admin.call('CONFIG', 'SET', ...Object.entries(adding(config, isWanted ? BLOCK : -BLOCK)).flat());
}
