import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

// `npm run bench` runs every *.bench.ts here, each in a process of its own; `npm run bench -- NAME ARGS…` runs one.
const SUFFIX = '.bench.ts';
const suites = readdirSync(new URL('.', import.meta.url))
  .filter((file) => file.endsWith(SUFFIX))
  .map((file) => file.slice(0, -SUFFIX.length));
const [chosen, ...args] = process.argv.slice(2);

if (chosen && !suites.includes(chosen)) {
  console.error(`There is no benchmark named ${chosen}. Choose from: ${suites.join(', ')}.`);
  process.exit(2);
}
for (const suite of chosen ? [chosen] : suites) {
  console.log(`\n## ${suite}\n`);
  const file = fileURLToPath(new URL(suite + SUFFIX, import.meta.url));
  if (spawnSync(process.execPath, [...process.execArgv, file, ...args], { stdio: 'inherit' }).status !== 0) {
    process.exitCode = 1;
  }
}
