import { join } from 'node:path';
import { defineConfig } from 'tsdown';

// The simulator is bundled because it then runs about twice as fast as through tsx.
export default defineConfig({
  entry: { simulate: 'simulation/main.ts' },
  format: 'esm',
  fixedExtension: false,
  dts: false,
  alias: {
    '@slotwise/placement': join(import.meta.dirname, '../libs/placement/src/index.ts'),
    './slot-count.ts': join(import.meta.dirname, 'simulation/slot-count.ts'),
  },
  deps: { onlyBundle: false },
});
