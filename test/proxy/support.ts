import { until } from '../harness/until.ts';
import { RawClient } from './raw-client.ts';

const PATIENT_ARGS = ['--command-timeout', '100000'];

/** A proxy with `open()`, which gives a RawClient that has signed in, and `metric(name)`, summed over the workers. */
export async function startProxy(cluster, { args = [], ...options } = {}) {
  const proxy = await cluster.proxy({ args: [...PATIENT_ARGS, '--metrics-port', '0', ...args], ...options });
  const [, metricsPort] = await until('the metrics port', () => /"metricsPort":(\d+)/.exec(proxy.output));
  const get = (path) => fetch(`http://127.0.0.1:${metricsPort}${path}`);
  async function metric(name) {
    const lines = (await (await get('/metrics')).text()).matchAll(
      new RegExp(`^slotwise_proxy_${name}{.*} (.*)$`, 'gm'),
    );
    return Array.from(lines, ([, value]) => Number(value)).reduce((sum, value) => sum + value);
  }
  const open = (password = proxy.token) => RawClient.open(cluster.bed, proxy.port, password);
  return Object.assign(proxy, { get, metric, open });
}

export const bulk = (text) => `$${text.length}\r\n${text}\r\n`;
