import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test("the example's database sees no query while a node is added", async () => {
  const args = ['--import', 'tsx', 'examples/customer-service/main.ts'];
  const { stdout } = await promisify(execFile)(process.execPath, args);
  expect(stdout).toMatch(/Cold cache .* 0 failed, 1000 database queries/);
  expect(stdout).toMatch(/The migration completed, and moved 2\d{2} keys/);
  expect(stdout).toMatch(
    /Adding the fourth .* 0 failed, 0 database queries\nFour nodes .* 0 failed, 0 database queries/,
  );
});
