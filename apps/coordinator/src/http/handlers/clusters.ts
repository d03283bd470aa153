import { withOtherCredentials } from '../../services/access/node-credentials.ts';
import { restoreCopies } from '../../services/adoption/restore-copies.ts';
import { sampleTwemproxy } from '../../services/adoption/twemproxy-sample.ts';
import { createCluster } from '../../services/clusters/create-cluster.ts';
import { addSpare, removeSpare } from '../../services/clusters/spares.ts';
import type { Leader } from '../../leader.ts';
import type { Handlers } from '../handler.ts';
import { pageBy } from '../paging.ts';

export const clusterHandlers = ({ controller, admins, newcomers, viewOf, checkedViewOf }: Leader) =>
  ({
    listClusters({ query }) {
      const { items, next } = pageBy(controller.clusters(), ({ name }) => name, query);
      return { items: items.map(viewOf), next };
    },
    createCluster: async ({ body }) =>
      checkedViewOf(body.name, await createCluster({ controller, admins, newcomers }, body)),
    restoreCopies: async ({ body }) => viewOf(await restoreCopies({ controller, admins, newcomers }, body)),
    sampleTwemproxy: ({ body }) => sampleTwemproxy(admins, body),
    getCluster: ({ name }) => viewOf(controller.cluster(name)),
    addSpare: async ({ name, body }) =>
      checkedViewOf(name, await addSpare(controller.of(name), { admins, newcomers }, body)),
    compareCredentials: ({ name, body }) => ({
      differing: withOtherCredentials(controller.cluster(name), body.nodes),
    }),
    removeSpare: ({ name, id }) => removeSpare(controller.of(name), id),
  }) satisfies Partial<Handlers>;
