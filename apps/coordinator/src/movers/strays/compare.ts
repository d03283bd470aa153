import { type Connection, ReplyError } from '../../redis/connection.ts';
import { inOneWrite } from '../../redis/one-write.ts';
import { type Digest, digestsOf, sameDigest } from '../copy/digest.ts';
import { originalName } from './set-aside.ts';

/** How a stray compares with its owner's key of the same name. It is undefined for a stray that has gone since. */
type Comparison = 'identical' | 'different' | 'missing' | undefined;

/** A digest covers neither a big key's content nor a stream's groups, so these never count as identical. */
function compareDigests(stray: Digest, owned: Digest): Comparison {
  if (stray.type === 'none') return undefined;
  if (owned.type === 'none') return 'missing';
  return sameDigest(stray, owned) && stray.hash && owned.hash && stray.type !== 'stream' ? 'identical' : 'different';
}

interface ComparedKey {
  key: Buffer;
  comparison: Comparison;
  /** Whether it is known not to be a big key. */
  isSmall: boolean;
}

export async function compareWithOwner(holder: Connection, owner: Connection, keys: Buffer[]): Promise<ComparedKey[]> {
  const [strays, owned] = await Promise.all([digestsOf(holder, keys), digestsOf(owner, keys.map(originalName))]);
  return strays.map((stray, index) => ({
    key: keys[index]!,
    comparison: compareDigests(stray, owned[index]!),
    isSmall: Boolean(stray.hash),
  }));
}

/** With values of at most 256 KB, this many take 32 MB. */
const SMALL_KEYS_AT_ONCE = 128;

/** Copies to their owner the strays that it lacks, and gives those that it took. Big ones go one at a time. */
export async function restoreMissing(
  holder: Connection,
  owner: Connection,
  compared: ComparedKey[],
): Promise<Buffer[]> {
  const missing = compared.filter(({ comparison }) => comparison === 'missing');
  const small = missing.flatMap(({ key, isSmall }) => (isSmall ? [key] : []));
  const batches = missing.flatMap(({ key, isSmall }) => (isSmall ? [] : [[key]]));
  while (small.length > 0) batches.push(small.splice(0, SMALL_KEYS_AT_ONCE));
  const restored: Buffer[] = [];
  for (const keys of batches) restored.push(...(await restoreToOwner(holder, owner, keys)));
  return restored;
}

/** Copies strays to their owner, and gives those of whose name it still had no key. */
async function restoreToOwner(holder: Connection, owner: Connection, keys: Buffer[]): Promise<Buffer[]> {
  const read = (key: Buffer) =>
    Promise.all([holder.bytes<Buffer | null>('DUMP', key), holder.call('PEXPIRETIME', key)]);
  const restore = async ([value, expiry]: [Buffer | null, string], index: number) => {
    const key = keys[index]!;
    if (!value || expiry === '-2') return [];
    try {
      await owner.call('RESTORE', originalName(key), expiry === '-1' ? 0 : expiry, value, 'ABSTTL');
      return [key];
    } catch (error) {
      if (error instanceof ReplyError && error.reply.startsWith('BUSYKEY')) return [];
      throw error;
    }
  };
  const dumps = await inOneWrite(holder, () => keys.map(read));
  return (await inOneWrite(owner, () => dumps.map(restore))).flat();
}
