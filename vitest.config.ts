import { join } from 'node:path';
import { defineConfig } from 'vitest/config';
import { CheapestOrder } from './test/harness/order.ts';

const PRELOAD = join(import.meta.dirname, 'test/harness/optimize-later.cjs');

export default defineConfig({
  test: {
    include: ['{apps,libs}/*/src/**/*.test.ts', 'test/**/*.test.ts'],
    globalSetup: 'test/harness/install-programs.ts',
    env: { NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --require ${JSON.stringify(PRELOAD)}` },
    // Tests wait on conditions; these limits only end one that hangs.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 50 } },
    // Many tests wait for a server or a timer, so two cores have room for more than two files.
    maxWorkers: 3,
    // A process for each file would spend a second on its imports.
    isolate: false,
    sequence: { sequencer: CheapestOrder },
    // Built packages run as Node runs them for users, not through Vite's transform.
    server: { deps: { external: [/\/dist\//] } },
  },
});
