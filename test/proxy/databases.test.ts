import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';
import { beforeAll, expect, test } from 'vitest';
import { PATIENT, useBed } from '../sdk/support.ts';
import { startProxy } from './support.ts';

const shared = useBed();
test('plain', async () => {
  const cluster = await shared.bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', spread: { 1: [], 2: ['*'] } } });
  const proxy = await startProxy(cluster);
  const raw = await proxy.open();
  expect(await raw.pipeline(['SET k 0', 'SELECT 1', 'SET k 1', 'SELECT 2', 'SET k 2', 'SELECT 1', 'GET k', 'DBSIZE'])).toEqual([...Array(6).fill('+OK\r\n'), '$1\r\n1\r\n', ':1\r\n']);
  const sdk = await cluster.connect({ db: 2 });
  expect(await sdk.get('k')).toBe('2');
  const redis = new Redis({ Connector: connector({ ...(await cluster.access()), ...PATIENT }), db: 1 });
  expect(await redis.get('k')).toBe('1');
  redis.disconnect();
});
