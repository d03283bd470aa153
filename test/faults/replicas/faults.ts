import { setTimeout as sleep } from 'node:timers/promises';

/** How long a fault lasts that calls for no change of the map. */
const BRIEF_MS = 1000;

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
const partPrimary = (directions, parties = ['coordinator', 'replicas']) => ({
  begin({ primary, healed }) {
    for (const direction of directions) {
      if (parties.includes('coordinator')) holdUp(primary.control, direction, healed);
      if (parties.includes('replicas')) holdUp(primary.data, direction, healed, (link) => link.isReplication);
    }
  },
});

const killed = (role) => ({ begin: (scene) => scene[role].kill(), end: (scene) => scene[role].start() });
const restarted = (role) => ({ begin: (scene) => scene[role].restart() });
const stopped = (role) => ({
  begin: (scene) => scene[role].signal('SIGSTOP'),
  end: (scene) => scene[role].signal('SIGCONT'),
});

const isReplaced = ({ view, primary }) => view.address !== primary.address;
const isGivenUp = ({ view, replica }) =>
  view.replicas.some(({ address, state }) => address === replica.address && state !== 'in-sync');
const briefly = () => sleep(BRIEF_MS, true);

/**
 * What can happen to a node's servers, none of which saves anything, so that each restart is an empty one.
 * - `begin` and `end` get the node's `primary` and one `replica`. `healed` resolves when the fault is to end.
 * - `lastsUntil` is asked again and again with the node's `view`.
 * - `failsOver`: calls that are under way may fail. Under any other fault none may.
 */
export const REPLICA_FAULTS = {
  'kill-primary': { ...killed('primary'), lastsUntil: isReplaced, failsOver: true },
  'restart-primary': { ...restarted('primary'), lastsUntil: isReplaced, failsOver: true },
  'stop-primary': { ...stopped('primary'), lastsUntil: isReplaced, failsOver: true },
  'isolate-primary': { ...partPrimary(['request', 'reply']), lastsUntil: isReplaced, failsOver: true },
  /** It hears everybody, and only clients hear it. */
  'mute-primary': { ...partPrimary(['reply']), lastsUntil: isReplaced, failsOver: true },
  /** Everybody hears it, and it hears only clients. */
  'deafen-primary': { ...partPrimary(['request']), lastsUntil: briefly },
  'cut-coordinator-from-primary': { ...partPrimary(['request', 'reply'], ['coordinator']), lastsUntil: briefly },
  'stall-replication': { ...partPrimary(['reply'], ['replicas']), lastsUntil: briefly },
  'kill-replica': { ...killed('replica'), lastsUntil: isGivenUp },
  'restart-replica': { ...restarted('replica'), lastsUntil: briefly },
  'stop-replica': { ...stopped('replica'), lastsUntil: isGivenUp },
  switchover: {
    /** It is refused during a migration, and given up if the machine is too busy for it. */
    begin: ({ switchOver }) => switchOver().catch(() => {}),
    lastsUntil: () => true,
  },
};
