import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import { createApiClient } from '@slotwise/protocol';
import { expect, onTestFinished, test } from 'vitest';
import { provideRedisCli } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';

test('--once moves a quarter of the keys and loses nothing', async () => {
  const { stdout } = await promisify(execFile)(process.execPath, [SLOTWISE_BIN, 'demo', '--once', '--keys', '50,000']);
  const share = Number(/keys moved .*\(([\d.]+)%\)/.exec(stdout)[1]);
  expect(share).toBeGreaterThan(24);
  expect(share).toBeLessThan(26);
  expect(stdout).toMatch(/calls +[1-9][\d,]*\n +errors +0\n +misses +0\n +lost writes +0\n +longest pause/);
});

test('prints a link that signs in and a command for redis-cli, offers spares, fails over when a primary is killed, and leaves no process after Ctrl-C', async () => {
  const demo = spawn(process.execPath, [SLOTWISE_BIN, 'demo', '--keys', '2000'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => demo.kill());
  let output = '';
  demo.stdout.on('data', (text) => (output += text));
  const [, url, token] = await until('the link', () => /(http:\S+)\/#token=(\S+)\n/.exec(output));
  const { items } = await createApiClient({ url, token }).listClusters({});
  expect(items.map(({ strategy, nodes, spares }) => [strategy.type, nodes.length, spares.length]).sort()).toEqual([
    ['range', 3, 1],
    ['ring', 3, 1],
    ['slots', 2, 0],
    ['slots', 3, 1],
  ]);

  const [, REDISCLI_AUTH, words] = /REDISCLI_AUTH=(\S+) redis-cli (.*)/.exec(output);
  const record = execFileSync(provideRedisCli(), words.split(' '), { env: { REDISCLI_AUTH }, encoding: 'utf8' });
  expect(JSON.parse(record).name).toBe('Customer 0');

  const processes = () =>
    execFileSync('ps', ['-A', '-o', 'pid=,ppid=,stat='], { encoding: 'utf8' })
      .trim()
      .split('\n')
      .map((line) => line.trim().split(/\s+/))
      .filter(([, , state]) => !state.startsWith('Z'));
  const children = processes().flatMap(([pid, parent]) => (Number(parent) === demo.pid ? pid : []));
  expect(children).toHaveLength(18);

  const offers = () => Array.from(output.matchAll(/kill -9 (\d+)\n/g), ([, pid]) => Number(pid));
  await until('a primary to kill', () => offers().length === 1);
  expect(children).toContain(String(offers()[0]));
  process.kill(offers()[0], 'SIGKILL');
  await until('the killed server to be a replica in sync', () => offers().length === 2);
  expect(output).toMatch(/is now redis:[^]* 0 misses, 0 lost writes/);
  expect(output).not.toMatch(/[1-9]\d* (misses|lost writes)/);

  demo.kill('SIGINT');
  await once(demo, 'exit');
  await expect.poll(() => processes().filter(([pid]) => children.includes(pid))).toEqual([]);
});
