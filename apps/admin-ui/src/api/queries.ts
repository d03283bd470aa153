import {
  type Check,
  type ClusterView,
  type ClusterCompareRequest,
  hasEnded,
  type Page,
  type PageQuery,
} from '@slotwise/protocol';
import { infiniteQueryOptions, queryOptions, skipToken } from '@tanstack/react-query';
import { withLocalTimes } from '../ui/format.ts';
import { api } from './client.ts';

const FAST_MS = 2000;
const SLOW_MS = 10_000;

const polled = <T>(queryKey: unknown[], refetchInterval: number, queryFn: () => Promise<T>) =>
  queryOptions({ queryKey, queryFn, refetchInterval });

const immutable = <T>(queryKey: unknown[], queryFn: () => Promise<T>) =>
  queryOptions({ queryKey, queryFn, staleTime: Infinity });

const paged = <T>(queryKey: unknown[], refetchInterval: number, read: (query: PageQuery) => Promise<Page<T>>) =>
  infiniteQueryOptions({
    queryKey,
    refetchInterval,
    queryFn: ({ pageParam }) => read({ limit: 100, cursor: pageParam }),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: (page) => page.next,
    select: ({ pages }) => pages.flatMap((page) => page.items),
  });

async function listEveryCluster() {
  let page = await api.listClusters({});
  const clusters = page.items;
  while (page.next) {
    page = await api.listClusters({ query: { cursor: page.next } });
    clusters.push(...page.items);
  }
  return clusters;
}

async function diagnose(name: string) {
  const diagnosis = await api.diagnose({ name });
  const findings = diagnosis.findings.map((finding) => ({ ...finding, evidence: withLocalTimes(finding.evidence) }));
  return { ...diagnosis, findings };
}

/** Everything that the console reads, and how often. */
export const queries = {
  clusters: () => polled(['clusters'], 2 * FAST_MS, listEveryCluster),
  coordinators: () => polled(['coordinators'], 2 * FAST_MS, () => api.listCoordinators({})),
  cluster: (name: string) => polled(['cluster', name], FAST_MS, () => api.getCluster({ name })),
  // Diagnose again when a node goes down or comes back, so that old findings do not contradict its status.
  findings: (name: string, down: string[]) => polled(['findings', name, down], SLOW_MS / 2, () => diagnose(name)),
  // The answer grows with the nodes, so a large cluster's is read less often.
  history: (name: string, nodes: number) =>
    polled(['history', name], Math.max(FAST_MS, nodes * 150), () => api.getHistory({ name })),
  slotLoad: (name: string) => polled(['load', name], SLOW_MS, () => api.getSlotLoad({ name })),
  databases: ({ name, version }: ClusterView) =>
    polled(['databases', name, version], SLOW_MS, () => api.listDatabases({ name })),
  hotSpots: (name: string) => polled(['hot', name], FAST_MS, () => api.getHotSpots({ name })),
  trial: (name: string) => polled(['trial', name], FAST_MS, () => api.getTrial({ name })),
  plan: (name: string, id: string) => immutable(['plan', name, id], () => api.getPlan({ name, id })),
  // A plan's moves never change, but whether it can still start does.
  openPlan: (name: string, id: string) => polled(['plan', name, id], FAST_MS, () => api.getPlan({ name, id })),
  // A new cluster can take a deleted one's name, and then has the same version numbers.
  map: ({ id, name }: ClusterView, version: number) =>
    immutable(['map', id, version], () => api.getMapVersion({ name, version: String(version) })),
  comparison: ({ id, name, version }: ClusterView, body: ClusterCompareRequest) =>
    immutable(['comparison', id, version, body], () => api.compareOnCluster({ name, body })),
  migration: (name: string, id: string) =>
    queryOptions({
      queryKey: ['migration', name, id],
      queryFn: () => api.getMigration({ name, id }),
      // Events bring the progress. Polling corrects a slow answer that has overwritten a newer event.
      // After the end, only whether its removed nodes are safe to switch off can change.
      refetchInterval: ({ state }) => (state.data && hasEnded(state.data) ? SLOW_MS : FAST_MS),
    }),
  migrations: (name: string) => paged(['migrations', name], FAST_MS, (query) => api.listMigrations({ name, query })),
  versions: (name: string) => paged(['versions', name], FAST_MS, (query) => api.listMapVersions({ name, query })),
  clients: (name: string) => paged(['clients', name], FAST_MS, (query) => api.listClients({ name, query })),
  audit: (cluster?: string, search?: string) =>
    paged(['audit', cluster, search], SLOW_MS, (query) => api.listAudit({ query: { ...query, cluster, search } })),
  // The answer to a drop is kept here, since the dropped node's own row is gone.
  dropWarnings: (name: string) => queryOptions<Check[]>({ queryKey: ['drop-warnings', name], queryFn: skipToken }),
  tokens: () => paged(['tokens'], SLOW_MS, (query) => api.listTokens({ query })),
};
