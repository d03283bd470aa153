import { defineConfig } from 'tsdown';

// One output file a module, so that a bundler drops unused strategies together with the hashes that they import.
export default defineConfig({
  entry: 'src/index.ts',
  format: ['esm', 'cjs'],
  platform: 'neutral',
  dts: true,
  unbundle: true,
});
