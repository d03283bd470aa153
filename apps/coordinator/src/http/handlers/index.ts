import type { Leader } from '../../leader.ts';
import type { Coordinator } from '../../coordinator.ts';
import { runPlacement } from '../../services/planning/placement-pool.ts';
import type { EventStreams } from '../event-streams.ts';
import type { Authenticator } from '../authenticator.ts';
import type { Handlers } from '../handler.ts';
import type { Metrics } from '../metrics.ts';
import { accessHandlers, sessionOf } from './access.ts';
import { backupHandlers } from './backups.ts';
import { clusterHandlers } from './clusters.ts';
import { mapHandlers, mapHistoryHandlers } from './maps.ts';
import { migrationHandlers } from './migrations.ts';
import { diagnosisHandlers } from './diagnosis.ts';
import { operationHandlers } from './operations.ts';
import { statusHandlers } from './status.ts';

/** Every coordinator answers these routes itself, so that they work without a leader or a database. */
export const commonHandlers = (coordinator: Coordinator, streams: EventStreams, metrics: Metrics) =>
  ({
    ...mapHandlers(coordinator, streams),
    ...statusHandlers(coordinator, metrics),
    compareStrategies: ({ body }) => runPlacement('compare', body),
    getSession: ({ caller }) => sessionOf(caller),
  }) satisfies Partial<Handlers>;

type LeaderHandlers = Omit<Handlers, keyof ReturnType<typeof commonHandlers>>;

export const leaderHandlers = (leader: Leader, authenticator: Authenticator): LeaderHandlers => ({
  ...accessHandlers(leader, authenticator),
  ...backupHandlers(leader.backups),
  ...clusterHandlers(leader),
  ...mapHistoryHandlers(leader),
  ...diagnosisHandlers(leader),
  ...operationHandlers(leader),
  ...migrationHandlers(leader),
});
