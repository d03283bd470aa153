import { execFile } from 'node:child_process';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import { expect, onTestFinished, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';

test("the README's commands and code adopt a Redis, connect a service and grow to three nodes", async () => {
  const bed = await Bed.start();
  onTestFinished(() => bed.stop());
  const servers = await Promise.all(['n1', 'n2', 'n3'].map((id) => bed.server(id, { password: 'secret' })));
  await fill(servers[0].admin, 3000);
  // The plan fails while a plain client's last command used keys.
  await servers[0].admin.ping();
  const { url, token } = bed.coordinator;
  const readme = readFileSync('README.md', 'utf8')
    .replace(/10\.0\.0\.(\d):6379/g, (_, host) => `127.0.0.1:${servers[host - 1].port}`)
    .replaceAll('http://127.0.0.1:7070', url);
  const node = async (args, env, input = '') => {
    const running = promisify(execFile)(process.execPath, args, { env: { ...process.env, ...env } });
    running.child.stdin.end(input);
    return (await running).stdout;
  };

  const printed = [];
  for (const [line] of readme.matchAll(/(?<=^slotwise ).*/gm)) {
    printed.push(await node([SLOTWISE_BIN, ...line.split(' ')], { SLOTWISE_URL: url, SLOTWISE_TOKEN: token }, 'y\n'));
  }
  const [, code] = /```js\n(.*?)```/s.exec(readme);
  expect(await node(['--input-type=module', '-e', code], { TOKEN: printed[1].trim() })).toBe('Ada\n');
  const counts = await Promise.all(servers.map(async (server) => (await keysOn(server)).length));
  expect(Math.min(...counts)).toBeGreaterThan(900);
  expect(counts[0] + counts[1] + counts[2]).toBe(3001);
});

test('every link in the manual leads to a file, and to a heading if it names one', () => {
  const pages = ['README.md', 'CONTRIBUTING.md', ...readdirSync('docs').map((file) => `docs/${file}`)];
  const anchorsOf = (file) =>
    Array.from(readFileSync(file, 'utf8').matchAll(/^#+ (.*)/gm), ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = pages
    .filter((page) => page.endsWith('.md'))
    .flatMap((page) =>
      Array.from(readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)).flatMap(
        ([link, path, anchor]) => {
          const file = path ? join(dirname(page), path) : page;
          return existsSync(file) && (!anchor || anchorsOf(file).includes(anchor)) ? [] : `${page} ${link}`;
        },
      ),
    );
  expect(broken).toEqual([]);
});
