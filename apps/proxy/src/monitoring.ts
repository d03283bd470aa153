import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { Counter, Gauge, Registry } from 'prom-client';
import type { WorkerMetrics } from './resp-server.ts';

const METRICS: Record<keyof WorkerMetrics, [name: string, help: string]> = {
  calls: ['commands_total', 'Commands that were routed'],
  errors: ['errors_total', "Routed commands that failed, a node's error replies included"],
  redirects: ['redirects_total', 'Commands that a node refused and that were routed again'],
  connections: ['connections', 'Open client connections'],
  refusedConnections: ['refused_connections_total', 'Connections refused by --max-connections'],
  evictions: ['evicted_connections_total', 'Connections closed by --max-buffer-mb'],
  bufferedBytes: ['buffered_bytes', 'Requests and replies held for clients'],
  mapVersion: ['map_version', 'The version of the map in use'],
  feedIsLive: ['coordinator_up', "1 if the coordinator's map feed is connected"],
  nodesDown: ['nodes_down', 'Nodes that cannot be reached'],
  residentBytes: ['resident_memory_bytes', "The worker's resident memory"],
};

export interface Monitored {
  /** Returns why the proxy should get no new connections, or undefined if it is ready. */
  whyNotReady(): string | undefined;
  /** Returns each worker's metrics, or undefined for a worker that is restarting. */
  metrics(): Promise<(WorkerMetrics | undefined)[]>;
}

function render(workers: (WorkerMetrics | undefined)[]): Promise<string> {
  const registry = new Registry();
  for (const [field, [name, help]] of Object.entries(METRICS)) {
    const options = { name: `slotwise_proxy_${name}`, help, labelNames: ['worker'], registers: [registry] };
    const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
    for (const [worker, metrics] of workers.entries())
      if (metrics) metric.inc({ worker }, metrics[field as keyof WorkerMetrics]);
  }
  return registry.metrics();
}

async function answer(path: string, proxy: Monitored): Promise<[status: number, text: string]> {
  if (path === '/metrics') return [200, await render(await proxy.metrics())];
  if (path !== '/healthz' && path !== '/readyz') return [404, 'The paths are /healthz, /readyz and /metrics.\n'];
  const whyNotReady = path === '/readyz' ? proxy.whyNotReady() : undefined;
  return whyNotReady ? [503, `${whyNotReady}\n`] : [200, 'ok\n'];
}

/** Serves health checks and Prometheus metrics. They need no password, and so hold no name or key. */
export async function serveMonitoring(host: string, port: number, proxy: Monitored): Promise<Server> {
  const server = createServer((request, response) => {
    void answer(request.url!.split('?')[0]!, proxy).then(([status, text]) =>
      response.writeHead(status, { 'content-type': Registry.PROMETHEUS_CONTENT_TYPE }).end(text),
    );
  });
  await once(server.listen(port, host), 'listening');
  return server;
}
