import type { Coordinator } from '../../main.ts';
import { diagnose } from '../../services/diagnosis/doctor/doctor.ts';
import type { Handlers } from '../handler.ts';
import { pageBy } from '../paging.ts';

export function observeHandlers(coordinator: Coordinator) {
  const { core, health, clients, load } = coordinator;
  const { publisher } = core;
  return {
    diagnose: async ({ name }) => ({ findings: await diagnose(coordinator, name) }),
    getSlotLoad: ({ name }) => load.of(name),
    getHotSpots: ({ name }) => load.hotSpots(name),
    getHistory: ({ name }) => health.history(publisher.cluster(name)),
    listClients: ({ name, query }) => pageBy(clients.all(publisher.cluster(name)), ({ id }) => id, query),
    reportClient: ({ name, id, body, request }) => clients.report(publisher.cluster(name), id, request.ip, body),
  } satisfies Partial<Handlers>;
}
