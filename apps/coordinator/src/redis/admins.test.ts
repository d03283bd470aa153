import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { RedisProcess } from '../../../cli/src/sandbox/redis-process.ts';
import { readSettings } from '../model/settings.ts';
import { Admins } from './admins.ts';

afterEach(() => vi.useRealTimers());

test('a connection stays open through a long scan, and closes once nobody uses it', async () => {
  const server = await new RedisProcess().start();
  onTestFinished(() => server.stop());
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  const admin = await new Admins(readSettings({}).access).get({ id: 'n1', url: server.url });
  const closed = new Promise((resolve) => admin.onClose(resolve));
  for (let page = 0; page < 10; page++) {
    await admin.call('SCAN', 0);
    vi.advanceTimersByTime(9000);
  }
  vi.advanceTimersByTime(30_000);
  await closed;
  expect(admin.isOpen).toBe(false);
});
