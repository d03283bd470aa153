// The fault suite and the simulator prove that their checks can fail by running a coordinator with a known bug.
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import { copyWith } from './copy.ts';

/** Each bug is a list of replacements in the text of the built program. */
export const COORDINATOR_BUGS = {
  // Former data users keep their rights.
  'no-fence': [
    ['return due.length > 0 ? [{', 'return false ? [{'],
    ['function isFenced(clusterId, { primary }, user, seen, memory) {', '$& return true;'],
  ],
  // The drain does not wait for the last invalidations.
  'no-barrier': [
    ['await this.#tracker.barrier();\n\t\tawait this.#markChangedStreams', 'await this.#markChangedStreams'],
    ['await this.#replay.halt();', ''],
  ],
  // Streams are copied again only after an invalidation, which their groups do not raise.
  'no-stream-recopy': [
    ['await this.#markChangedStreams(slots);', ''],
    ['await syncGroups(transfer, slots);', ''],
  ],
  // Each write in a source's replication stream is replayed twice.
  'replay-applies-twice': [['this.#writes[position].push(write);', '$& $&']],
  // A write is taken to be exact although its key has expired on the target.
  'replay-ignores-expiry': [['if (!write.readsKeys) return false;', 'return false;']],
  // Slots are handed over although their freeze has been undone.
  'commit-after-thaw': [['isActive() && latest.freezes.every(isFenced) ?', 'true ?']],
  // A commit whose outcome is unknown is taken to have failed.
  'unknown-commit-failed': [['if (!(inDoubt || error instanceof UnknownOutcomeError)) throw error;', 'throw error;']],
  // A cache node that returns keeps the keys of its snapshot.
  'cache-not-emptied': [['const mustEmpty = cluster.purpose === "cache" && !isSuccessor;', 'const mustEmpty = false;']],
  // The heir of a dead node's slots keeps its old keys of them.
  'heir-keeps-leftovers': [['gained.size > 0 || holders.includes(id)', 'false']],
  // Every key on a node that does not own its slot is taken for a leftover.
  'delete-without-proof': [['if (facts.held) return void 0;', "return 'moved';"]],
  // A failover promotes the replica that is furthest behind.
  'lagging-replica-promoted': [['offsetOf(b) - offsetOf(a)', 'offsetOf(a) - offsetOf(b)']],
  // A replica counts as in sync before it has caught up.
  'replica-counted-early': [['if (link.inSync || !hasCaughtUp) continue;', 'if (link.inSync) continue;']],
  // A replica keeps a login that works after it has connected.
  'replica-login-kept': [['if (!seen.replicaOf || isSpent(seen.user)', 'if (true']],
  // A restarted primary counts as furthest ahead.
  'positions-ignored': [['best.server === node.primary) return [];', 'true) return [];']],
  // A restarted primary does not wait for a replica that is silent.
  'silent-replica-not-awaited': [['if (silent) return `Replica', 'if (false) return `Replica']],
  // Every term signs in under the same name, so a leader has no user of its predecessor to delete.
  'term-user-reused': [
    [
      'termUserName(clusterId, id);',
      "termUserName(clusterId, term.leases.isShared ? { number: 0, holder: 'any' } : id);",
    ],
  ],
  // A leader that has signed in on a server does not ask the database whether it still leads.
  'term-not-confirmed': [['await session.signInAs(user);\n\t\tawait term.confirm();', 'await session.signInAs(user);']],
  // A new leader leaves the users of former leaders on the servers.
  'lower-terms-kept': [['if (others.length > 0) {', 'if (false) {']],
  // A leader makes its term's user, and goes on with the operator's credentials.
  'changes-as-operator': [
    ['await session.signInAs(user);', "await session.apply([{ type: 'create-worker-user', user, passwords: [] }]);"],
  ],
  // A data user whose creation timed out is created again under the same name.
  'user-name-resent': [
    [
      'const name = nextDataUserName(cluster.record, cluster.ports.runtime.randomHex(6));',
      'let name = nextDataUserName(cluster.record, cluster.ports.runtime.randomHex(6)); loop.unusedUser = { name: name = unused ?? name, after };',
    ],
  ],
  // A worker user whose creation timed out is taken not to exist.
  'timed-out-worker-kept': [['await release();\n\t\tthrow error;', 'throw error;']],
  // A node whose switchover was cut short does not fail over.
  'switchover-blocks-failover': [
    [
      'if (failover && findFreeze(cluster, failover.id)',
      'if (failover?.planned || failover && findFreeze(cluster, failover.id)',
    ],
  ],
  // Slots are handed over to a server that is known to have been a replica since the copy.
  'commit-after-promotion': [['const promotionId = promotionIds.get(id);', 'const promotionId = undefined;']],
  // A change of the mapping that concerns every node freezes only the first.
  'remap-fences-one-node': [['freezeRequest(job, frozen,', 'freezeRequest(job, new Map([...frozen].slice(0, 1)),']],
  // Clients are not told to wait for a replica.
  'no-wait': [['...node.waitsForReplica && { waitForReplica: true },', '']],
};

/** The options that start a coordinator with the bug. */
export const coordinatorWith = (bug) => ({ bin: copyWith(SLOTWISE_BIN, COORDINATOR_BUGS[bug]) });
