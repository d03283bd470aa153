import { setTimeout as sleep } from 'node:timers/promises';
import { now } from '../traffic/journal.ts';
import { RESTARTS } from './restarts.ts';

/** A fault that calls for no change of the map lasts this long. */
const briefly = () => sleep(1000);
const untilReplaced = (scene) => scene.untilReplaced();

/** Holds up one direction of the chosen links of a relay, new ones too, until `healed` settles. */
function holdUp(relay, direction, healed, isChosen = () => true) {
  const { inspect } = relay;
  relay.inspect = (chunk, its, link) => {
    inspect?.(chunk, its, link);
    if (its === direction && isChosen(link)) link.hold(direction, healed);
  };
  void healed.then(() => (relay.inspect = inspect));
}

/** Parts a primary from the coordinator and its replicas, in these directions. Clients stay on its side. */
export const partPrimary =
  (directions, lasts, parties = ['coordinator', 'replicas']) =>
  (scene) => {
    const { control, data } = scene.primary;
    const healed = lasts(scene);
    for (const direction of directions) {
      const ended = healed.catch(() => {});
      if (parties.includes('coordinator')) holdUp(control, direction, ended);
      if (parties.includes('replicas')) holdUp(data, direction, ended, (link) => link.isReplication);
    }
    scene.partedAt = now();
    return healed;
  };

/**
 * What can happen to a node's servers. `strike` gets a `Scene`, and ends with every server running again.
 * - `disks` are those that it needs, and `prepare` gets the primary before the round begins.
 * - `losesPrimary`: calls that are under way may fail. Under any other fault none may.
 * - `crashes`: writes may be lost with their last copies, unless every server has an AOF. With `givesUp`, even then.
 * - `stopsCoordinators`: it strikes every node at once, and meets no other fault.
 */
export const REPLICA_FAULTS = {
  'kill-primary': {
    losesPrimary: true,
    async strike(scene) {
      await scene.kill(scene.primary);
      await scene.untilReplaced();
      await scene.primary.start();
    },
  },
  'stop-primary': {
    losesPrimary: true,
    async strike(scene) {
      scene.primary.signal('SIGSTOP');
      scene.partedAt = now();
      await scene.untilReplaced();
      scene.primary.signal('SIGCONT');
    },
  },
  'isolate-primary': { losesPrimary: true, strike: partPrimary(['request', 'reply'], untilReplaced) },
  /** It hears everybody, and only clients hear it. */
  'mute-primary': { losesPrimary: true, strike: partPrimary(['reply'], untilReplaced) },
  /** Everybody hears it, and it hears only clients. */
  'deafen-primary': { strike: partPrimary(['request'], briefly) },
  'cut-coordinator-from-primary': { strike: partPrimary(['request', 'reply'], briefly, ['coordinator']) },
  'stall-replication': { strike: partPrimary(['reply'], briefly, ['replicas']) },
  'kill-replica': {
    async strike(scene) {
      await scene.kill(scene.replica);
      await scene.untilGivenUp(scene.replica);
      await scene.replica.start();
    },
  },
  'stop-replica': {
    async strike(scene) {
      scene.replica.signal('SIGSTOP');
      await scene.untilGivenUp(scene.replica);
      scene.replica.signal('SIGCONT');
    },
  },
  switchover: {
    /** It is refused during a migration, and given up if the machine is too busy for it. Then it is not counted. */
    strike: (scene) =>
      scene.rig.api
        .switchover({ name: scene.rig.cluster.name, id: scene.id, body: {} })
        .catch(() => (scene.missed = true)),
  },
  ...RESTARTS,
};
