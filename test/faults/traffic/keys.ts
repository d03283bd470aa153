import { createKeyMapper } from '@slotwise/placement';

export const { slotOf } = createKeyMapper();

/** Each tag is a busy slot with keys of every kind. A new cluster of three has two on each node. */
export const TAGS = ['{b}', '{f}', '{c}', '{g}', '{a}', '{d}'];
export const GROUP = 'workers';
/** Enough to be copied in pieces. As it keeps changing, its slot gets a freeze and a commit of its own. */
export const BULK_BYTES = 300_000;
/** So many that most are not written again before they are read. */
const REGISTERS = 24;

/** The keys that clients work on between two audits. */
export const keysOf = (epoch) =>
  TAGS.map((tag, index) => {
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
