import { join } from 'node:path';
import ts from 'typescript';
import { expect, test } from 'vitest';

const PROGRAM = `
  import { connect } from '@slotwise/client';
  import type { Redis, RedisCommander, Result } from 'ioredis';

  declare module 'ioredis' {
    interface RedisCommander<Context> {
      bump(key: string): Result<number, Context>;
    }
  }

  const redis = await connect({ coordinator: '', cluster: '', token: '' });
  redis.on('error', (error) => error.message).on('reconnecting', (delay: number) => delay);
  if (redis.status === 'wait' || redis.status === 'reconnecting') await redis.connect();
  const commander: RedisCommander = redis;
  const asIoredis: Redis[] = [redis, redis as Redis, redis.duplicate({ connectionName: 'worker' })];
  redis.duplicate().on('moved', ({ slot }) => slot.toFixed()).locate('key');
  const count: number = await redis.bump('key');
  const fields: Record<string, Buffer> = await redis.hgetallBuffer('key');
  const outcomes: [Error | null, unknown][] | null = await redis.multi().bump('key').get('key').exec();
  redis.scanStream({ match: 'a*' }).on('data', (keys: string[]) => redis.unlink(keys));
  redis.duplicate().on('message', (channel, message) => channel.length + message.length);
  // @ts-expect-error INCRBY needs an amount
  await redis.incrby('key');
  redis.disconnect(false);`;

test('a program written for ioredis compiles under strict settings', () => {
  const file = join(import.meta.dirname, 'program.mts').replaceAll('\\', '/');
  const options = { strict: true, skipLibCheck: true, module: ts.ModuleKind.Node16, types: ['node'] };
  const host = ts.createCompilerHost(options);
  host.readFile = (name) => (name === file ? PROGRAM : ts.sys.readFile(name));
  const faults = ts.getPreEmitDiagnostics(ts.createProgram([file], options, host));
  expect(faults.map(({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'))).toEqual([]);
});
