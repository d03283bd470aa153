// Installs the dependencies unless they are newer than the lock file. Plain JavaScript: it runs before any build tool exists.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.log('Installing dependencies. SQLite may have to be compiled, which takes a few minutes.');
  const { status } = spawnSync('npm', ['ci', '--engine-strict', '--include=dev'], { stdio: 'inherit' });
  process.exit(status ?? 1);
}
