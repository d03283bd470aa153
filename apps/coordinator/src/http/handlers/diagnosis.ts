import type { Leader } from '../../leader.ts';
import { acknowledge, reopen } from '../../services/diagnosis/doctor/acknowledgements.ts';
import { diagnose } from '../../services/diagnosis/doctor/doctor.ts';
import type { Handlers } from '../handler.ts';
import { pageBy } from '../paging.ts';

export function diagnosisHandlers(leader: Leader) {
  const { controller, health, clients, load, trials } = leader;
  return {
    diagnose: ({ name }) => diagnose(leader, name),
    acknowledgeFinding: async ({ name, id, actor }) =>
      acknowledge(controller.of(name), await diagnose(leader, name), id, actor),
    reopenFinding: ({ name, id }) => reopen(controller.of(name), id),
    getSlotLoad: ({ name }) => load.of(name),
    listDatabases: ({ name }) => load.databases(name),
    compareOnCluster: ({ name, body }) => leader.planner.compare(name, body),
    getHotSpots: ({ name }) => load.hotSpots(name),
    getHistory: ({ name }) => health.history(controller.cluster(name)),
    listClients: ({ name, query }) => pageBy(clients.all(controller.cluster(name)), ({ id }) => id, query),
    getTrial: ({ name }) => trials.view(controller.of(name)),
    async reportClient({ name, id, body, request }) {
      clients.report(controller.cluster(name), id, request.ip, body);
      if (body.trialCalls) trials.countCalls(controller.of(name), body.trialCalls);
      if (body.trialCommands) await trials.add(controller.of(name), body.trialCommands);
    },
  } satisfies Partial<Handlers>;
}
