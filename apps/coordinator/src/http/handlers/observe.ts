import type { Coordinator } from '../../main.ts';
import { diagnose } from '../../services/diagnosis/doctor/doctor.ts';
import type { Handlers } from '../handler.ts';
import { pageBy } from '../paging.ts';

export function observeHandlers(coordinator: Coordinator) {
  const { controller, health, clients, load } = coordinator;
  return {
    diagnose: async ({ name }) => ({ findings: await diagnose(coordinator, name) }),
    getSlotLoad: ({ name }) => load.of(name),
    getHotSpots: ({ name }) => load.hotSpots(name),
    getHistory: ({ name }) => health.history(controller.cluster(name)),
    listClients: ({ name, query }) => pageBy(clients.all(controller.cluster(name)), ({ id }) => id, query),
    reportClient: ({ name, id, body, request }) => clients.report(controller.cluster(name), id, request.ip, body),
  } satisfies Partial<Handlers>;
}
