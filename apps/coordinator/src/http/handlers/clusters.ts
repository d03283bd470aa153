import { withOtherCredentials } from '../../services/access/node-credentials.ts';
import { createCluster } from '../../services/clusters/create.ts';
import { addSpare, removeSpare } from '../../services/clusters/spares.ts';
import type { Coordinator } from '../../main.ts';
import type { Handlers } from '../handler.ts';
import { pageBy } from '../paging.ts';

export const clusterHandlers = ({ core, viewOf }: Coordinator) =>
  ({
    listClusters({ query }) {
      const { items, next } = pageBy(core.publisher.clusters(), ({ name }) => name, query);
      return { items: items.map(viewOf), next };
    },
    createCluster: async ({ body }) => viewOf(await createCluster(core, body)),
    getCluster: ({ name }) => viewOf(core.publisher.cluster(name)),
    addSpare: async ({ name, body }) => viewOf(await addSpare(core, name, body)),
    compareCredentials: ({ name, body }) => ({
      differing: withOtherCredentials(core.publisher.cluster(name), body.nodes),
    }),
    removeSpare: ({ name, id }) => removeSpare(core, name, id),
  }) satisfies Partial<Handlers>;
