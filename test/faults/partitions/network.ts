// Hosts in network namespaces, joined by a bridge. The bridge is in a namespace too, which the soak starts itself in, so
// the machine's own network is never touched. No namespace has a name, and so each ends with its last process.
import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { provide, providePostgres, provideRedis } from '@slotwise/cli/sandbox';

/** These addresses are reserved for documentation, and have no route out of the namespaces. */
const SUBNET = '192.0.2';
const INSIDE = 'SLOTWISE_OWN_NETWORK';
/** Anybody but root needs a user namespace for the right to make the others. */
const UNSHARE = ['--net', ...(process.getuid() === 0 ? [] : ['--map-current-user', '--keep-caps'])];

const provideTool = (name, apt) =>
  provide({ names: [name, `/usr/sbin/${name}`], setting: `SLOTWISE_${name.toUpperCase()}`, apt, brew: [] });
const provideTools = () => ({
  ip: provideTool('ip', 'iproute2'),
  tc: provideTool('tc', 'iproute2'),
  nft: provideTool('nft', 'nftables'),
});

export const isInOwnNetwork = process.env[INSIDE] !== undefined;

/** Why this system cannot make network namespaces, if it cannot. */
export function whyNoNamespaces() {
  const { status, error, stderr } = spawnSync('unshare', [...UNSHARE, 'true'], { encoding: 'utf8' });
  return status === 0 ? undefined : (error?.message ?? stderr.trim());
}

/** Runs this program again in a new network namespace, and gives its exit code. */
export async function rerunInOwnNetwork() {
  // Nothing can be downloaded from in there.
  provideTools();
  provideRedis();
  providePostgres();
  const words = [...UNSHARE, process.execPath, ...process.execArgv, ...process.argv.slice(1)];
  const child = spawn('unshare', words, { stdio: 'inherit', env: { ...process.env, [INSIDE]: '1' } });
  process.on('exit', () => child.kill());
  return (await once(child, 'exit'))[0] ?? 1;
}

/** A host has an address as `host`, and a `prefix` that runs a command on it. The `hub` has the coordinators and the rig. */
export class Network {
  hub = { host: `${SUBNET}.1`, prefix: [] };
  #tools = provideTools();
  #hosts = 1;
  #tables = 0;

  static async start() {
    if (!isInOwnNetwork) throw new Error('A network is made only inside a namespace of its own.');
    const network = new Network();
    await network.#run(network.hub, 'ip', 'link add name hub type bridge');
    await network.#bringUp(network.hub, 'hub');
    return network;
  }

  #run({ prefix }, tool, line) {
    const [command, ...words] = [...prefix, this.#tools[tool], ...line.split(' ')];
    return promisify(execFile)(command, words);
  }

  async #bringUp(host, device) {
    for (const line of [`address add ${host.host}/24 dev ${device}`, `link set ${device} up`, 'link set lo up'])
      await this.#run(host, 'ip', line);
  }

  async #addHost(bed) {
    const number = ++this.#hosts;
    // It holds the namespace open, and ends when this process does, however that happens.
    const holder = spawn('unshare', ['--net', 'sh', '-c', 'echo; exec cat'], { stdio: ['pipe', 'pipe', 'inherit'] });
    bed.onStop(() => holder.kill());
    await once(holder.stdout, 'data');
    const host = { host: `${SUBNET}.${number}`, prefix: ['nsenter', `--net=/proc/${holder.pid}/ns/net`] };
    await this.#run(this.hub, 'ip', `link add name port${number} type veth peer name eth0 netns ${holder.pid}`);
    await this.#run(this.hub, 'ip', `link set port${number} master hub up`);
    await this.#bringUp(host, 'eth0');
    return host;
  }

  async server(bed, id, options) {
    const host = await this.#addHost(bed);
    const server = await bed.server(id, { ...options, ...host });
    const address = `redis://${host.host}:${server.port}`;
    return Object.assign(server, host, { input: { url: server.url }, address, advertisedPort: server.port });
  }

  clientHost(bed) {
    return this.#addHost(bed);
  }

  /** Silently drops `percent` of the packets that the `senders` send to the `receivers`. Gives the function that ends this. */
  async drop(senders, receivers, percent = 100) {
    const table = `inet cut${++this.#tables}`;
    const share = percent < 100 ? `numgen random mod 100 < ${percent} ` : '';
    const rule = `ip saddr { ${senders.map(({ host }) => host)} } ${share}drop`;
    const onEach = (line) => Promise.all(receivers.map((receiver) => this.#run(receiver, 'nft', line)));
    await onEach(`table ${table} { chain input { type filter hook input priority 0; ${rule}; }; }`);
    return () => onEach(`delete table ${table}`);
  }

  /** Limits what a host sends, so that its packets queue for up to 300 ms. Gives the function that ends this. */
  async slow(host, kilobits) {
    await this.#run(host, 'tc', `qdisc add dev eth0 root tbf rate ${kilobits}kbit burst 4kb latency 300ms`);
    return () => this.#run(host, 'tc', 'qdisc delete dev eth0 root');
  }
}
