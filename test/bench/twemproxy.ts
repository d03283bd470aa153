import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { provideTwemproxy, ServerProcess } from '@slotwise/cli/sandbox';

/** twemproxy with its defaults, in front of three new servers. */
export async function startTwemproxy(bed) {
  const command = provideTwemproxy();
  const backends = await Promise.all([0, 1, 2].map((i) => bed.server(`backend${i}`, { password: '' })));
  const proxy = new ServerProcess(({ port, dir }) => {
    const servers = backends.map((backend) => `    - 127.0.0.1:${backend.port}:1 ${backend.id}\n`).join('');
    const pool = `pool:\n  listen: 127.0.0.1:${port}\n  distribution: ketama\n  redis: true\n  preconnect: true\n`;
    writeFileSync(join(dir, 'pool.yml'), `${pool}  servers:\n${servers}`);
    const args = ['-c', 'pool.yml', '-o', '', '-a', '127.0.0.1', '-s', String(port - 5000)];
    return { command, args, ready: /started on pid/ };
  });
  bed.onStop(() => proxy.stop());
  return proxy.start();
}
