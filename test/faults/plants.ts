import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, relative } from 'node:path';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';

const ROOT = join(import.meta.dirname, '../..');

/** Bugs to plant in the coordinator, each with the fault that brings it out. */
export const PLANTS = {
  /** Former data users keep their rights. The client that does not hear the coordinator then stays with the source. */
  'no-fence': {
    find: /async function retireUsers\(.*\) \{/,
    replacement: '$& return;',
    // With no fence there is no step `freeze` to catch.
    fixed: { fault: 'delay-all', step: 'copy' },
  },
  /** The drain does not wait for the last invalidations. */
  'no-barrier': {
    find: /(progress\.enter\("drain".*\s+)await transfer\.tracker\.barrier\(\);/,
    replacement: '$1',
    fixed: { fault: 'delay-invalidations', step: 'freeze', side: 'request', ms: 400 },
  },
  /** Streams are copied again only after an invalidation, which their groups do not raise. */
  'no-stream-recopy': {
    find: /await markChangedStreams\(.*\);/,
    replacement: '',
    fixed: { fault: 'delay-invalidations', step: 'freeze', side: 'request', ms: 200 },
  },
};

/** The options of a campaign that goes on until the checker finds wrong data in the history. */
export const huntFor = (name) => ({
  fixed: { ...PLANTS[name].fixed, maxFreezeMs: undefined },
  matters: ({ rule, calls }) => calls.length > 0 && rule !== 'application-error',
});

/** Calls `use` with the path of a scratch copy of the built coordinator that has the bug. */
export async function withPlant(name, use) {
  const { find, replacement } = PLANTS[name];
  const scratch = mkdtempSync(join(tmpdir(), 'slotwise-'));
  try {
    const dist = join(scratch, relative(ROOT, dirname(SLOTWISE_BIN)));
    cpSync(dirname(SLOTWISE_BIN), dist, { recursive: true });
    cpSync(join(ROOT, 'package.json'), join(scratch, 'package.json'));
    symlinkSync(join(ROOT, 'node_modules'), join(scratch, 'node_modules'));

    let planted = 0;
    for (const file of readdirSync(dist).filter((each) => each.endsWith('.js'))) {
      const code = readFileSync(join(dist, file), 'utf8');
      planted += code.match(new RegExp(find, 'g'))?.length ?? 0;
      writeFileSync(join(dist, file), code.replace(find, replacement));
    }
    if (planted !== 1)
      throw new Error(`Cannot plant ${name}: ${find} matches ${planted} places in the build, not one.`);
    return await use(join(dist, basename(SLOTWISE_BIN)));
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
