import type { Coordinator } from '../../main.ts';
import type { EventStreams } from '../event-streams.ts';
import type { Authenticator } from '../authenticator.ts';
import type { Handlers } from '../handler.ts';
import type { Metrics } from '../metrics.ts';
import { accessHandlers } from './access.ts';
import { backupHandlers } from './backups.ts';
import { clusterHandlers } from './clusters.ts';
import { compareHandlers } from './compare.ts';
import { mapHandlers } from './maps.ts';
import { migrationHandlers } from './migrations.ts';
import { observeHandlers } from './observe.ts';
import { operationHandlers } from './operations.ts';
import { serviceHandlers } from './service.ts';

export const createHandlers = (
  coordinator: Coordinator,
  authenticator: Authenticator,
  feed: EventStreams,
  metrics: Metrics,
): Handlers => ({
  ...accessHandlers(coordinator, authenticator),
  ...backupHandlers(coordinator.backups),
  ...clusterHandlers(coordinator),
  ...compareHandlers,
  ...mapHandlers(coordinator, feed),
  ...observeHandlers(coordinator),
  ...operationHandlers(coordinator, feed),
  ...serviceHandlers(coordinator, metrics),
  ...migrationHandlers(coordinator),
});
