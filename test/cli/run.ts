import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';

/** Starts the built `slotwise` against a coordinator. The promise has the `child`, and the `printed` text so far. */
export function slotwise(coordinator, args, { input = '', env, cwd = coordinator.dir } = {}) {
  const access = { SLOTWISE_URL: coordinator.url, SLOTWISE_TOKEN: coordinator.token, SLOTWISE_ADMIN_TOKEN: '' };
  const child = spawn(process.execPath, [SLOTWISE_BIN, ...args], { cwd, env: { ...process.env, ...access, ...env } });
  const printed = { out: '', err: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (printed.out += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (printed.err += text));
  child.stdin.on('error', () => {}).end(input);
  const ended = once(child, 'close').then(([code]) => ({ code, ...printed }));
  return Object.assign(ended, { child, printed });
}
