import type { Coordinator } from '../../main.ts';
import type { RunningMember } from '../../member.ts';
import type { EventStreams } from '../event-streams.ts';
import type { Authenticator } from '../authenticator.ts';
import type { Handlers } from '../handler.ts';
import type { Metrics } from '../metrics.ts';
import { accessHandlers, sessionOf } from './access.ts';
import { backupHandlers } from './backups.ts';
import { clusterHandlers } from './clusters.ts';
import { compareHandlers } from './compare.ts';
import { mapHandlers, mapHistoryHandlers } from './maps.ts';
import { migrationHandlers } from './migrations.ts';
import { observeHandlers } from './observe.ts';
import { operationHandlers } from './operations.ts';
import { serviceHandlers } from './service.ts';

/** The routes that every coordinator answers itself, so that they go on without a leader or a database. */
export const memberHandlers = (member: RunningMember, feed: EventStreams, metrics: Metrics) =>
  ({
    ...compareHandlers,
    ...mapHandlers(member, feed),
    ...serviceHandlers(member, metrics),
    getSession: ({ caller }) => sessionOf(caller),
  }) satisfies Partial<Handlers>;

type LeaderHandlers = Omit<Handlers, keyof ReturnType<typeof memberHandlers>>;

export const leaderHandlers = (coordinator: Coordinator, authenticator: Authenticator): LeaderHandlers => ({
  ...accessHandlers(coordinator, authenticator),
  ...backupHandlers(coordinator.backups),
  ...clusterHandlers(coordinator),
  ...mapHistoryHandlers(coordinator),
  ...observeHandlers(coordinator),
  ...operationHandlers(coordinator),
  ...migrationHandlers(coordinator),
});
