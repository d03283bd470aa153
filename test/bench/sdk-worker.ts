import { setTimeout as sleep } from 'node:timers/promises';
import { PEERS } from './sdk-peers.ts';
import { times, WORKLOADS } from './sdk-workloads.ts';

// One peer in a process of its own, so that no other's garbage or compiled code affects it.

let peer;
const loaded = new Set();

/** Runs `step` from some callers side by side until `isOver` says so, and gives the number of steps. */
async function drive(inFlight, step, isOver) {
  let steps = 0;
  const caller = async () => {
    while (!isOver(steps)) await step(peer, steps++);
  };
  await Promise.all(times(inFlight, caller));
  return steps;
}

function memory() {
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return ((heapUsed + arrayBuffers) / 2 ** 20).toFixed(1);
}

const ORDERS = {
  open: async (name, servers) => void (peer = await PEERS[name](servers)),

  /** Whether the peer can do the workload. Throws if it does it wrong. */
  async prepare(name) {
    const { needs, load, step, check } = WORKLOADS[name];
    if (!peer[needs]) return false;
    if (!loaded.has(load)) await load?.(peer);
    loaded.add(load);
    const reply = await step(peer, 0);
    if (!peer.decodesNothing && !check(reply)) throw new Error(`A wrong reply in ${name}`);
    return true;
  },

  /** Steps a second. */
  async run(name, ms) {
    const { inFlight, step } = WORKLOADS[name];
    const start = performance.now();
    let isOver = false;
    setTimeout(() => (isOver = true), ms);
    return (1000 * (await drive(inFlight, step, () => isOver))) / (performance.now() - start);
  },

  /** The steps made in a run, and the microseconds of CPU that this process spent on them. */
  async cpu(name, ms) {
    const [before, start] = [process.cpuUsage(), performance.now()];
    const steps = ((await ORDERS.run(name, ms)) * (performance.now() - start)) / 1000;
    const { user, system } = process.cpuUsage(before);
    return { steps, micros: user + system };
  },

  /** Megabytes after each of some stretches of calls. */
  async memoryOverCalls(stretches, calls) {
    const readings = [];
    while (readings.length < stretches) {
      await drive(256, WORKLOADS['mix-256'].step, (steps) => steps >= calls);
      readings.push(memory());
    }
    return readings;
  },

  /** The same over time, for callers that do not wait for replies: up to 50,000 calls a second. */
  async memoryOverTime(stretches, ms) {
    const readings = [];
    let [calls, failures] = [0, 0];
    while (readings.length < stretches) {
      for (const end = performance.now() + ms; performance.now() < end; await sleep(10)) {
        for (let i = 0; i < 500; i++) WORKLOADS['mix-256'].step(peer, calls++).catch(() => failures++);
      }
      readings.push(memory());
    }
    return { readings, calls, failures };
  },
};

process.on('message', async ([order, ...args]) => process.send({ answer: await ORDERS[order](...args) }));
process.on('disconnect', () => process.exit());
process.send({});
