import type { Coordinator } from '../../coordinator.ts';
import type { Handlers } from '../handler.ts';
import { pageBy } from '../paging.ts';

export const observeHandlers = ({ core: { publisher }, health, clients, load }: Coordinator) =>
  ({
    getSlotLoad: ({ name }) => load.of(name),
    getHotSpots: ({ name }) => load.hotSpots(name),
    getHistory: ({ name }) => health.history(publisher.cluster(name)),
    listClients: ({ name, query }) => pageBy(clients.all(publisher.cluster(name)), ({ id }) => id, query),
    reportClient: ({ name, id, body, request }) => clients.report(publisher.cluster(name), id, request.ip, body),
  }) satisfies Partial<Handlers>;
