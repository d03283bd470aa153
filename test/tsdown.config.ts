import { join } from 'node:path';
import { defineConfig } from 'tsdown';

const program = { format: 'esm', fixedExtension: false, dts: false } as const;

// The simulator is bundled because it then runs about twice as fast as through tsx.
const simulator = defineConfig({
  ...program,
  entry: { simulate: 'simulation/main.ts' },
  alias: {
    '@slotwise/placement': join(import.meta.dirname, '../libs/placement/src/index.ts'),
    './slot-count.ts': join(import.meta.dirname, 'simulation/slot-count.ts'),
  },
  deps: { onlyBundle: false },
});

// The fault suite starts its clients again and again, and tsx would take most of that time.
const faultClient = defineConfig({
  ...program,
  entry: { 'fault-client': 'faults/traffic/client-main.ts' },
  deps: { neverBundle: [/^@slotwise\//, 'ioredis'] },
});

export default [simulator, faultClient];
