import { createKeyMapper } from '@slotwise/placement';

export const { slotOf } = createKeyMapper();

/** Each tag is a busy slot with keys of every kind. A new cluster of three has two on each node. */
export const TAGS = ['{b}', '{f}', '{c}', '{g}', '{a}', '{d}'];

/**
 * The same, for a cluster with `MAPPING`. The first three slots are on n1, and their keys have no hash tag: they are a key
 * group, a whole database, and the home of database 0.
 */
export const MIXED_TAGS = ['grouped', 'whole', 'home', ...TAGS.slice(3)];
export const [GROUPED_TAG] = MIXED_TAGS;
const WHOLE_DB = 3;
export const DATABASES = [0, WHOLE_DB];
export const MAPPING = {
  type: 'crc16',
  groups: { b: [`${GROUPED_TAG}*`, 'loose*'], unused: ['unused'] },
  spread: { 0: ['idle:*', 'loose*', 'unused*'], [WHOLE_DB]: [] },
};

/** A key's name tells its database, so a history needs nothing else to tell keys apart. */
export const databaseOf = (key) => (key.startsWith('whole') ? WHOLE_DB : 0);

export const GROUP = 'workers';
/** Enough to be copied in pieces. As it keeps changing, its slot gets a freeze and a commit of its own. */
export const BULK_BYTES = 300_000;
/** So many that most are not written again before they are read. */
const REGISTERS = 24;

/** The keys that clients work on between two audits. */
export const keysOf = (epoch, tags = TAGS) =>
  tags.map((tag, index) => {
    const key = (name) => `${tag}:${epoch}:${name}`;
    return {
      ...Object.fromEntries(['counter', 'queue', 'stream', 'ledger', 'entries'].map((name) => [name, key(name)])),
      registers: Array.from({ length: REGISTERS }, (_, number) => key(`register:${number}`)),
      ...(index === 0 && { bulk: key('bulk') }),
    };
  });

export async function execute(transaction) {
  const replies = await transaction.exec();
  const [error] = replies?.find(([error]) => error) ?? [];
  if (error) throw error;
  return replies?.map(([, value]) => value);
}
