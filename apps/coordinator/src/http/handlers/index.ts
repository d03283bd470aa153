import type { Coordinator } from '../../coordinator.ts';
import type { Feed } from '../feed.ts';
import type { Gate } from '../gate.ts';
import type { Handlers } from '../handler.ts';
import { accessHandlers } from './access.ts';
import { clusterHandlers } from './clusters.ts';
import { mapHandlers } from './maps.ts';

export const createHandlers = (coordinator: Coordinator, gate: Gate, feed: Feed): Partial<Handlers> => ({
  ...accessHandlers(coordinator, gate),
  ...clusterHandlers(coordinator),
  ...mapHandlers(coordinator, feed),
});
