// Faults in which servers come back with what their disks have.
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SNAPSHOT } from './disks.ts';

/** Long enough for a coordinator to take a server for down, and for a replica to try its primary again. */
export const DECISION_MS = 2000;
/** With these, the keys of `FILL` take 100 s to load, and the server answers LOADING meanwhile. */
const SLOW_LOAD = ['--key-load-delay', '20000', '--loading-process-events-interval-bytes', '1024'];
const FILL = "for n = 1, 5000 do redis.call('SET', n, redis.sha1hex(n)) end";

async function startInOrder({ order, gapMs }, servers) {
  for (const [index, server] of order.filter((each) => servers.includes(each)).entries()) {
    if (index > 0) await sleep(gapMs);
    await server.start();
  }
}

/** Some servers die with the primary, and the absent ones among them return only after an operator has given them up. */
const abandon = (victimsOf, absentOf) => ({
  losesPrimary: true,
  crashes: true,
  async strike(scene) {
    const [victims, absent] = [victimsOf(scene), absentOf(scene)];
    await scene.crash(victims);
    await startInOrder(
      scene,
      victims.filter((server) => !absent.includes(server)),
    );
    await sleep(DECISION_MS);
    await scene.giveUpTheRest();
    await scene.untilReplaced();
    await startInOrder(scene, absent);
  },
});
const allButOneReplica = ({ servers }) => servers.slice(0, -1);

export const RESTARTS = {
  'restart-primary': {
    losesPrimary: true,
    strike: (scene) => scene.kill(scene.primary).then(() => scene.primary.start()),
  },
  'restart-replica': { strike: (scene) => scene.kill(scene.replica).then(() => scene.replica.start()) },

  /** A supervisor starts it again at once, and it must be replaced while it loads. */
  'restart-primary-slowly': {
    losesPrimary: true,
    disks: ['nothing'],
    async prepare({ admin }) {
      await admin.multi().select(1).eval(FILL, 0).select(0).exec();
      await admin.save();
      await admin.multi().select(1).flushdb().select(0).exec();
    },
    async strike(scene) {
      const { primary } = scene;
      await scene.kill(primary);
      primary.args.push(...SLOW_LOAD);
      primary.start().catch(() => {});
      await scene.untilReplaced().finally(() => primary.args.splice(-SLOW_LOAD.length));
      rmSync(join(primary.dir, SNAPSHOT));
      await primary.restart();
    },
  },

  'restart-node': {
    losesPrimary: true,
    crashes: true,
    strike: (scene) => scene.crash(scene.servers).then(() => startInOrder(scene, scene.servers)),
  },

  /** The primary has gone on alone when it dies, and is back before the replicas are. */
  'restart-primary-while-replicas-hang': {
    losesPrimary: true,
    crashes: true,
    async strike(scene) {
      const { primary, replicas, gapMs } = scene;
      for (const replica of replicas) replica.signal('SIGSTOP');
      await Promise.all(replicas.map((replica) => scene.untilGivenUp(replica)));
      await scene.crash([primary], () => primary.start().then(() => sleep(gapMs)));
    },
  },

  'only-replicas-return': abandon(
    ({ servers }) => servers,
    ({ primary }) => [primary],
  ),
  'only-one-replica-survives': { ...abandon(allButOneReplica, allButOneReplica), givesUp: true },

  /** The saved configuration has the users that replicas sign in as, and nobody is there to stop them. */
  'restart-saved-primary-unwatched': {
    losesPrimary: true,
    stopsCoordinators: true,
    async strike(scene, coordinators) {
      const { primary } = scene;
      const file = join(primary.dir, 'redis.conf');
      const original = readFileSync(file);
      await coordinators.kill();
      await primary.admin.config('REWRITE');
      await scene.kill(primary);
      await primary.start();
      writeFileSync(file, original);
      await sleep(DECISION_MS);
      await coordinators.start();
    },
  },

  /** The coordinators and their database die with all the servers, and return before, among or after them. */
  'power-loss': {
    losesPrimary: true,
    crashes: true,
    stopsCoordinators: true,
    async strike(scene, coordinators) {
      await Promise.all([coordinators.kill({ withDatabase: true }), scene.crash(scene.servers)]);
      const order = scene.order.toSpliced(scene.dice.below(scene.order.length + 1), 0, coordinators);
      await startInOrder({ ...scene, order }, order);
    },
  },
};
