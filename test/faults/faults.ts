import { execFileSync } from 'node:child_process';
import { cpSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { violation } from './checker/history.ts';

/** Room for the rig's keys and for what its clients write during any fault. */
export const SPOOL_MB = 6;

async function abort({ rig, migration, release }) {
  await rig.api.abortMigration({ name: rig.cluster.name, id: migration.id }).catch((error) => {
    // Another fault may have ended it first.
    if (error.code !== 'illegal-transition') throw error;
  });
  release();
}

async function suspend(process, { release, ms }) {
  process.signal('SIGSTOP');
  release();
  await sleep(ms);
  process.signal('SIGCONT');
}

async function crash(process, { release }) {
  await process.kill();
  release();
  await process.start();
}

async function partition(relay, { release, ms }) {
  relay.refusing = true;
  relay.cut();
  release();
  await sleep(ms);
  relay.refusing = false;
}

/** One fault for each end of the move. `make` gets that end's name. */
const atEachEnd = (name, make) => Object.fromEntries(['source', 'target'].map((end) => [`${name}-${end}`, make(end)]));

/**
 * What can happen while a step is held up. `strike` gets the scene, and releases what is held.
 * - `kills`: the ends that it restarts.
 * - `cutsOff`: the ends that clients cannot reach. Calls to these and to killed ones may fail, and no others.
 * - `hidesNode`: the coordinator may have to leave a node's leftovers to a later sweep.
 * - `prepare`: runs before the migration.
 * - `losesWrites`: it takes acknowledged writes back by itself, so only the idle keys are judged.
 */
export const FAULTS = {
  abort: { strike: abort },

  /** What the dead coordinator had sent stays on its way, and arrives after its successor has finished. */
  'kill-coordinator': {
    async strike({ rig, release }) {
      rig.stragglers.push(release);
      await rig.coordinator.restart();
    },
  },
  'stop-coordinator': { strike: (scene) => suspend(scene.rig.coordinator, scene) },

  'kill-client': { strike: (scene) => crash(scene.client, scene) },
  'stop-client': { strike: (scene) => suspend(scene.client, scene) },

  ...atEachEnd('kill', (end) => ({ kills: [end], hidesNode: true, strike: (scene) => crash(scene[end], scene) })),
  /** The node stays down until the migration has ended without it. */
  ...atEachEnd('abort-without', (end) => ({
    kills: [end],
    hidesNode: true,
    async strike(scene) {
      await scene[end].kill();
      await abort(scene);
      await scene.ended;
      await scene[end].start();
    },
  })),
  'kill-all-three': {
    kills: ['source', 'target'],
    hidesNode: true,
    strike: (scene) =>
      Promise.all([scene.rig.coordinator, scene.source, scene.target].map((each) => crash(each, scene))),
  },
  /** Every node comes back with the files that it had before the migration. */
  'restore-older-files': {
    kills: ['source', 'target'],
    hidesNode: true,
    losesWrites: true,
    prepare({ nodes }) {
      for (const { dir } of nodes) {
        rmSync(join(dir, 'older'), { recursive: true, force: true });
        cpSync(join(dir, 'appendonlydir'), join(dir, 'older'), { recursive: true });
      }
    },
    async strike({ rig, release }) {
      await Promise.all(rig.nodes.map((node) => node.kill()));
      release();
      for (const { dir } of rig.nodes) {
        rmSync(join(dir, 'appendonlydir'), { recursive: true });
        renameSync(join(dir, 'older'), join(dir, 'appendonlydir'));
      }
      await Promise.all(rig.nodes.map((node) => node.start()));
    },
  },
  /** The node gets back the users that it had before the migration, retired ones included. */
  ...atEachEnd('acl-load', (end) => ({
    cutsOff: [end],
    hidesNode: true,
    prepare: ({ nodes }) => Promise.all(nodes.map(({ admin }) => admin.acl('SAVE'))),
    async strike(scene) {
      await scene[end].admin.acl('LOAD');
      scene.release();
    },
  })),
  /** A program that never moved to Slotwise writes to a moving slot at both ends, before and after the step. */
  'plain-client': {
    async strike({ rig, source, target, tags, release, ms }) {
      const write = async ({ id, tester }) => {
        const isServed = await tester.set(`${tags[0]}plain`, 1).then(
          () => true,
          (error) => !/NOPERM/.test(error.message),
        );
        if (isServed) rig.violations.push(violation('outsider-served', `node ${id} did not refuse a plain client`));
      };
      await Promise.all([source, target].map(write));
      release();
      for (const end = Date.now() + ms; Date.now() < end; await sleep(5))
        await Promise.all([source, target].map(write));
    },
  },
  /** No file of the coordinator's can grow, so it can store nothing, not even the end of a freeze. */
  'full-disk': {
    async strike({ rig, release, ms }) {
      const limitFiles = (bytes) =>
        execFileSync('prlimit', ['--pid', String(rig.coordinator.pid), `--fsize=${bytes}:`]);
      limitFiles(0);
      release();
      await sleep(ms);
      limitFiles('unlimited');
    },
  },
  ...atEachEnd('stop', (end) => ({ strike: (scene) => suspend(scene[end], scene) })),
  ...atEachEnd('cut-coordinator-from', (end) => ({
    hidesNode: true,
    strike: (scene) => partition(scene[end].control, scene),
  })),
  ...atEachEnd('cut-clients-from', (end) => ({ cutsOff: [end], strike: (scene) => partition(scene[end].data, scene) })),

  /** The held request, or its reply, is lost with its connection. */
  'cut-link': { hidesNode: true, strike: ({ link, release }) => (link.cut(), release()) },

  /** The replication link is dropped, or the scan's connection for invalidations. */
  'cut-change-feed': {
    strike({ trackers, release }) {
      for (const link of trackers) link.cut();
      release();
    },
  },

  /** With no file descriptor to spare, the source cannot make the pipe to a fork. */
  'fail-fork': {
    async strike({ source, release, ms }) {
      const limitFiles = (most) => execFileSync('prlimit', ['--pid', String(source.pid), `--nofile=${most}:`]);
      const requests = async () => /sync_full:(\d+)/.exec(await source.admin.info('stats'))[1];
      const before = await requests();
      limitFiles(3);
      release();
      for (let waited = 0; waited < ms && (await requests()) === before; waited += 10) await sleep(10);
      limitFiles(1024);
    },
  },

  /** The source is written more than the spool holds, while the step is held up. */
  'fill-spool': {
    async strike({ source, release, ms }) {
      for (let count = 0; count < 2 * SPOOL_MB; count++) await source.admin.set('slotwise:junk', Buffer.alloc(2 ** 20));
      await source.admin.del('slotwise:junk');
      await sleep(ms);
      release();
    },
  },

  'delay-all': {
    async strike({ rig, release, ms }) {
      const relays = rig.nodes.flatMap(({ control, data }) => [control, data]);
      for (const [index, relay] of relays.entries()) relay.delayMs = 1 + ((ms + 7 * index) % 20);
      release();
      await sleep(ms);
      for (const relay of relays) relay.delayMs = 0;
    },
  },

  /** Clients go on writing while the step waits, and the news of their writes comes later still. */
  'delay-invalidations': {
    async strike({ trackers, release, ms }) {
      const late = sleep(2 * ms);
      for (const link of trackers) link.hold('reply', late);
      await sleep(ms);
      release();
      await late;
    },
  },
};

/** The faults that end by themselves, restart nothing and need no preparation, so that several can strike one migration. */
export const PASSING_FAULTS = Object.keys(FAULTS).filter((name) => /^(cut|delay|stop|plain)-/.test(name));
