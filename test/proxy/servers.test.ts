import { describe, expect, test } from 'vitest';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { useBed } from '../sdk/support.ts';
import { startProxy } from './support.ts';

const shared = useBed();

describe.each(ALL_SERVERS)('on $name', (redis) => {
  test.skipIf(redis.missing)(
    'a script can change any key but a reserved one, and cannot administer or leave its database',
    async () => {
      const cluster = await shared.bed.cluster({ nodes: 1, redis, keyMapping: { type: 'crc16', spread: { 2: [] } } });
      const server = cluster.server('n1');
      const client = await (await startProxy(cluster)).open();
      const call = (...words) => client.ask(['EVAL', 'return redis.call(unpack(ARGV))', '1', 'declared', ...words]);
      expect(await client.pipeline(['HELLO 3', 'SELECT 2'])).toEqual([expect.stringMatching(/^%7/), '+OK\r\n']);

      for (const key of ['', 'a', 's', 'slot', 'slotwise', 'slotwise-map', 'Slotwise:map', Buffer.from([0, 255])]) {
        expect(await call('INCR', key)).toBe(':1\r\n');
      }
      const refused = ['SET slotwise:map forged', 'DEL slotwise:map', 'SET slotwise: 1', 'RENAME a slotwise:held:a'];
      for (const command of [...refused, 'SELECT 1', 'FLUSHALL', 'CONFIG SET maxmemory 1']) {
        expect(await call(...command.split(' ')), command).toMatch(/^-/);
      }
      expect(JSON.parse(await server.admin.get('slotwise:map')).name).toBe(cluster.name);
      expect(await client.ask('SORT absent BY weight:*')).toBe('*0\r\n');
      expect([await client.ask('DBSIZE'), await server.admin.exists('a')]).toEqual([':8\r\n', 0]);

      // Code that has no guard is stopped by the server.
      const unguarded = await server.admin.script('LOAD', "return redis.call('select', 1)");
      expect(await client.ask(['EVALSHA', unguarded, '0'])).toMatch(/^-.*(permissions|can't run)/);

      // The server must be able to read back the rules that it saves.
      await server.admin.config('REWRITE');
      await server.restart();
      expect(await client.ask('EXISTS a')).toBe(':0\r\n');
    },
  );
});
