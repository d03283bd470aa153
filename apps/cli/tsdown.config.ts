import { defineConfig } from 'tsdown';
import root from '../../package.json' with { type: 'json' };

/** These are inlined too, since loading their hundreds of files takes longer than most commands do. */
const INLINED = ['zod', 'kysely'];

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
      .filter((name) => !INLINED.includes(name))
      .map((name) => new RegExp(`^${name}(/|$)`)),
  },
  // zod's Fastify provider must use the inlined copy.
  copy: [...INLINED, 'fastify-type-provider-zod', '@fastify/error'].map((name) => ({
    from: `../../node_modules/${name}/LICENSE`,
    to: 'dist',
    rename: `${name.replace('@', '').replace('/', '-')}.LICENSE`,
  })),
});
