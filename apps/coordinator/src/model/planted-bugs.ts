// The fault suite and the simulator prove that their checks can fail by running the coordinator with a known bug.
// Only test entry points call `plantBug`, and none of them is published: no option or variable switches a bug on.

export const PLANTED_BUGS = {
  'no-fence': 'Former data users keep their rights.',
  'no-barrier': 'The drain does not wait for the last invalidations.',
  'no-stream-recopy': 'Streams are copied again only after an invalidation, which their groups do not raise.',
  'replay-applies-twice': "Each write in a source's replication stream is replayed twice.",
  'replay-ignores-expiry': 'A write is taken to be exact although its key has expired on the target.',
  'commit-after-thaw': 'Slots are handed over although their freeze has been undone.',
  'unknown-commit-failed': 'A commit whose outcome is unknown is taken to have failed.',
  'cache-not-emptied': 'A cache node that returns keeps the keys of its snapshot.',
  'heir-keeps-leftovers': "The heir of a dead node's slots keeps its old keys of them.",
  'delete-without-proof': 'Every key on a node that does not own its slot is taken for a leftover.',
  'lagging-replica-promoted': 'A failover promotes the replica that is furthest behind.',
  'replica-counted-early': 'A replica counts as in sync before it has caught up.',
  'replica-login-kept': 'A replica keeps a login that works after it has connected.',
  'positions-ignored': 'A restarted primary counts as furthest ahead.',
  'silent-replica-not-awaited': 'A restarted primary does not wait for a replica that is silent.',
  'term-user-reused': 'Every term signs in under the same name, so a leader has no user of its predecessor to delete.',
  'term-not-confirmed': 'A leader that has signed in on a server does not ask the database whether it still leads.',
  'lower-terms-kept': 'A new leader leaves the users of former leaders on the servers.',
  'changes-as-operator': "A leader makes its term's user, and goes on with the operator's credentials.",
  'user-name-resent': 'A data user whose creation timed out is created again under the same name.',
  'timed-out-worker-kept': 'A worker user whose creation timed out is taken not to exist.',
  'switchover-blocks-failover': 'A node whose switchover was cut short does not fail over.',
  'commit-after-promotion': 'Slots are handed over to a server that is known to have been a replica since the copy.',
  'no-wait': 'Clients are not told to wait for a replica.',
} as const;

export type PlantedBug = keyof typeof PLANTED_BUGS;

let planted: PlantedBug | undefined;

/** Switches one bug on for the whole process, in place of any other. Without a name it switches them all off. */
export function plantBug(name?: PlantedBug): void {
  if (name !== undefined && !Object.hasOwn(PLANTED_BUGS, name)) throw new Error(`There is no bug named ${name}.`);
  planted = name;
}

export const isPlanted = (name: PlantedBug): boolean => planted === name;
