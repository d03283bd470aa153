import { messageOf } from '@slotwise/protocol';
import type { Word } from '@slotwise/resp';
import { FatalError } from '../../model/migration-states.ts';
import type { Argument, Connection } from '../../redis/connection.ts';
import { describeKey } from '../../redis/db-key.ts';
import type { KeyHead } from '../rdb/command-sink.ts';
import { UnsupportedValueError } from '../rdb/errors.ts';
import { convertPayload } from '../rdb/rebuild.ts';

/** A key as the batch script lists it for a target that would refuse its payload. */
export type Dump = [key: Buffer, expiry: string, payload: Buffer, measure?: Buffer, history?: string];

/**
 * Stores values that were dumped by another family or a newer version of server. All commands are sent before anything
 * is awaited. Gives how many values were stored.
 */
export async function storeConverted(target: Connection, version: number, dumps: Dump[]): Promise<number> {
  const commands: Word[][] = [];
  const deferred: Word[][] = [];
  const sink = {
    version,
    add: (words: Word[]) => void commands.push(words),
    defer: (words: Word[]) => void deferred.push(words),
    release: () => deferred.splice(0).forEach((words) => commands.push(words)),
  };
  for (const [key, expiry, payload, measure, value] of dumps) {
    const history: KeyHead['history'] = measure && [String(measure), Number(value)];
    try {
      convertPayload({ key, expiry: Number(expiry) || undefined, history }, payload, sink);
    } catch (error) {
      throw error instanceof UnsupportedValueError ? new FatalError(error.in(target.db).message) : error;
    }
  }
  const argumentOf = (word: Word): Argument => (typeof word === 'bigint' ? String(word) : word);
  // One transaction, so that a cache cannot evict the first half of a value.
  const replies = [['MULTI'], ...commands].map(([name, ...args]) =>
    target.callWith(String(name), args.map(argumentOf)),
  );
  const [results] = await Promise.all([target.call<unknown[]>('EXEC'), ...replies]);
  const failed = results.findIndex((result) => result instanceof Error);
  if (failed < 0) return dumps.length;
  const key = { db: target.db, name: commands[failed]!.find((word) => typeof word === 'object')! };
  throw new FatalError(`Node ${target.node} cannot hold the key ${describeKey(key)}: ${messageOf(results[failed])}`);
}
