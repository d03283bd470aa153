import type { Connection } from '../../redis/connection.ts';
import { readFormatVersion } from '../../redis/format-version.ts';
import { isRebuildable } from '../rdb/format.ts';
import { READ_HISTORY, SET_HISTORY } from './eviction-history.ts';
import { APPLY_PIECE, PIECES, STREAM_PIECES, WHOLE } from './piece-scripts.ts';

const MOST_ELEMENTS = 1000;
const PIECE_BYTES = 128 * 1024;

/**
 * Copies one key in pieces, so that neither node stalls. The result is exact only if the key did not change meanwhile.
 * `between` is told each piece's size and answers whether to go on. Gives whether the whole key was stored.
 * Where the target `mayEvict` the first pieces, the key then stays out, as its rest would pass for all of it.
 */
export async function copyInPieces(
  source: Connection,
  target: Connection,
  key: Buffer,
  mayEvict: boolean,
  between: (bytes: number) => Promise<boolean>,
): Promise<boolean> {
  const [type, history] = await Promise.all([
    source.call('TYPE', key),
    source.call<string[]>('EVAL', READ_HISTORY, 1, key),
    target.call('UNLINK', key),
  ]);
  if (type === 'none') return false;
  const setHistory = () => history.length > 0 && target.call('EVAL', SET_HISTORY, 1, key, ...history);

  let exists = '0';
  for (const [script, group = ''] of await stagesOf(source, key, type)) {
    let count = 8;
    const read = (cursor: Buffer | '') => source.bytes<Piece>('EVAL', script, 1, key, cursor, count, group);
    let piece: Piece | undefined = await read('');
    while (piece) {
      const [cursor, commands, wideEntry]: Piece = piece;
      const bytes = wideEntry.reduce((sum, { length }) => sum + length, commands.length);
      if (!(await between(bytes))) return false;
      count = Math.max(1, Math.min(count * 4, MOST_ELEMENTS, Math.floor((count * PIECE_BYTES) / bytes)));
      [piece, exists] = await Promise.all([
        cursor.length > 0 ? read(cursor) : undefined,
        target.call('EVAL', APPLY_PIECE, 1, key, commands, mayEvict ? exists : '0', Number(mayEvict)),
        wideEntry.length > 0 && target.callWith('XADD', wideEntry),
        // The history is set while the key is still small. From Redis 7.2 on, our later writes leave it alone.
        exists === '0' && setHistory(),
      ]);
      if (exists === '-1') return false;
    }
  }

  const expiry = await source.call('PEXPIRETIME', key);
  await Promise.all([expiry !== '-1' && target.call('PEXPIREAT', key, expiry), setHistory()]);
  return true;
}

type Piece = [cursor: Buffer, commands: Buffer, wideEntry: Buffer[]];
type Stage = [script: string, group?: Buffer];

async function stagesOf(source: Connection, key: Buffer, type: string): Promise<Stage[]> {
  if (!isRebuildable(type, await readFormatVersion(source))) return [[WHOLE]];
  if (type !== 'stream') return [[PIECES[type]!]];
  const groups = (await source.bytes<Buffer[][]>('XINFO', 'GROUPS', key)).map(([, name]) => name!);
  const perGroup = (script: string) => groups.map((group): Stage => [script, group]);
  const { empty, consumers, pending, entries, counters, position } = STREAM_PIECES;
  return [[empty], ...perGroup(consumers), ...perGroup(pending), [entries], [counters], ...perGroup(position)];
}
