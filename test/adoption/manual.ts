import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { slotwise } from '../cli/run.ts';
import { provideRedisCli } from '../harness/client-programs.ts';

/** A page of the manual with real servers in place of its examples: 10.0.0.N is `nodes[N - 1]`, and 10.0.1.N `others[N - 1]`. */
export function readPage(file, nodes, others = []) {
  const addressOf = (_, network, host) => `127.0.0.1:${[nodes, others][network][host - 1]?.port ?? 'none'}`;
  return readFileSync(file, 'utf8').replace(/10\.0\.([01])\.(\d):6379/g, addressOf);
}

/** The code blocks of one language under a heading. */
export function blocksOf(page, heading, language = 'sh') {
  const section = page.split(/^## /m).find((text) => text.startsWith(heading));
  return Array.from(section.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 'gs')), ([, code]) => code);
}

/** Runs each line of a block, answering yes to any question, and gives what each printed. */
export async function runBlock(coordinator, block) {
  const printed = [];
  for (const line of block.trim().split('\n')) {
    const [program, ...args] = line.replace(/ #.*/, '').trim().split(/ +/);
    if (program === 'redis-cli') {
      printed.push((await promisify(execFile)(provideRedisCli(), args, { cwd: coordinator.dir })).stdout);
    } else {
      const result = await slotwise(coordinator, args, { input: 'y\n' });
      expect({ program, args, ...result }).toMatchObject({ program: 'slotwise', code: 0 });
      printed.push(result.out);
    }
  }
  return printed;
}
