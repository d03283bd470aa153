// The simulator imports these parts of the coordinator. They do no I/O of their own, so they can run against models.
export { Controller } from './controller/controller.ts';
export { Election } from './controller/election.ts';
export { Migrations } from './controller/migrations.ts';
export { switchOver } from './controller/switchover.ts';
export { reasonToDelete } from './decide/stray-deletion.ts';
export { heldSlotsOf } from './decide/held-keys.ts';
export { leftoversBySlot, originOf } from './decide/leftovers.ts';
export { decideRemap, slotsToFreeze } from './decide/remap.ts';
export { nodeOf } from './model/cluster.ts';
export { layoutOf } from './model/layout.ts';
export { NotLeaderError } from './model/lease.ts';
export { FatalError } from './model/migration-states.ts';
export { RevisionConflictError, UnknownOutcomeError } from './model/store.ts';
export { promoteServer } from './services/clusters/promote.ts';
export { withLossAccepted } from './decide/data-loss.ts';
export { promotionOf, whyKeptDetached } from './services/diagnosis/replica-states.ts';
export { rotatePassword } from './services/clusters/rotate-password.ts';
