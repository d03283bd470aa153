import { defineConfig } from 'tsdown';
import root from '../../package.json' with { type: 'json' };

// The published package is the root one: its dependencies stay imports, and workspace packages are inlined.
export default defineConfig({
  entry: {
    slotwise: 'src/main.ts',
    'placement-thread': '../coordinator/src/services/planning/placement-thread.ts',
    'snapshot-thread': '../coordinator/src/movers/stream/snapshot-thread-main.ts',
    'proxy-worker': '../proxy/src/worker.ts',
    sandbox: 'src/sandbox/index.ts',
  },
  format: 'esm',
  fixedExtension: false,
  dts: false,
  deps: {
    neverBundle: Object.keys(root.dependencies)
      .filter((name) => name !== 'zod')
      .map((name) => new RegExp(`^${name}(/|$)`)),
  },
  // zod is inlined too: loading its hundred files takes longer than most commands do.
  // Its Fastify provider must use that same copy.
  copy: ['zod', 'fastify-type-provider-zod', '@fastify/error'].map((name) => ({
    from: `../../node_modules/${name}/LICENSE`,
    to: 'dist',
    rename: `${name.replace('@', '').replace('/', '-')}.LICENSE`,
  })),
});
