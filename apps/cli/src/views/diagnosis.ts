import type { ClientView, Diagnosis, History, HotSpots, SlotLoad, StrayReport } from '@slotwise/protocol';
import { percent } from '@slotwise/coordinator/figures';
import { counted, size, table, time } from '../format.ts';
import type { Lines } from '../terminal.ts';

const SLOTS_SHOWN = 10;

/** A column of the keys' databases, which stays empty if all are in database 0. */
const databaseColumn = (keys: { db?: number }[]) => (key: { db?: number }) =>
  keys.some(({ db }) => db) ? String(key.db ?? 0) : undefined;

export const findingLines = (name: string, { findings, acknowledged }: Diagnosis): Lines => [
  findings.length === 0 && `Nothing is wrong with ${name}.`,
  ...findings.flatMap(({ severity, title, evidence, remedy, code, plan, id }, index) => [
    index > 0 && '',
    `${severity.toUpperCase()}: ${title}`,
    `  ${evidence}`,
    `  Remedy: ${remedy}`,
    plan && `  To preview and run it: slotwise doctor ${name} --fix ${code}`,
    id && `  If it needs no action: slotwise doctor ${name} --acknowledge ${id}`,
  ]),
  acknowledged.length > 0 && '',
  ...acknowledged.map(({ title, by, at, id }) => `Acknowledged by ${by} at ${time(at)}: ${title} (${id})`),
];

export function loadLines({ sampledAt, keys, bytes, callsPerSecond, biggestKeys }: SlotLoad): Lines {
  const fullest = Array.from(bytes.keys())
    .filter((slot) => bytes[slot]! > 0)
    .sort((a, b) => bytes[b]! - bytes[a]!);
  return [
    `The fullest slots, estimated from a sample at ${time(sampledAt)}:`,
    ...table(fullest.slice(0, SLOTS_SHOWN), {
      SLOT: (slot) => String(slot),
      KEYS: (slot) => keys[slot],
      DATA: (slot) => size(bytes[slot]!),
      'CALLS/S': (slot) => callsPerSecond[slot],
    }),
    '',
    'The biggest keys:',
    ...table(biggestKeys, {
      SLOT: ({ slot }) => String(slot),
      NODE: ({ node }) => node,
      TYPE: ({ type }) => type,
      SIZE: (key) => size(key.bytes),
      DB: databaseColumn(biggestKeys),
      KEY: ({ key }) => key,
    }),
  ];
}

export function hotSpotLines({ keys, slots }: HotSpots): Lines {
  const rows = (spots: (HotSpots['slots'][number] & { key?: string; db?: number })[]) =>
    table(spots, {
      SLOT: ({ slot }) => String(slot),
      NODE: ({ node }) => node,
      'CALLS/S': ({ callsPerSecond }) => callsPerSecond,
      SHARE: ({ share }) => percent(share),
      DB: databaseColumn(spots),
      KEY: ({ key }) => key,
    });
  return ['The busiest keys:', ...rows(keys), '', 'The busiest slots:', ...rows(slots)];
}

export const historyLines = ({ nodes }: History): Lines =>
  table(
    nodes.filter(({ samples }) => samples.length > 0),
    {
      NODE: ({ id }) => id,
      SINCE: ({ samples }) => time(samples[0]!.at),
      KEYS: ({ samples }) => samples.at(-1)!.keys,
      MEMORY: ({ samples }) => size(samples.at(-1)!.usedMemory),
      'OPS/S': ({ samples }) => samples.at(-1)!.opsPerSecond,
      'PEAK OPS/S': ({ samples }) => Math.max(...samples.map(({ opsPerSecond }) => opsPerSecond)),
      'PEAK LATENCY': ({ samples }) => `${Math.max(...samples.map(({ latencyMs }) => latencyMs)).toFixed(1)} ms`,
    },
  );

export const clientLines = (clients: ClientView[]): Lines =>
  table(clients, {
    NAME: ({ name }) => name,
    ADDRESS: ({ address }) => address,
    KIND: ({ kind }) => kind ?? 'SDK',
    VERSION: ({ sdkVersion }) => sdkVersion,
    MAP: ({ mapVersion }) => mapVersion,
    LAG: ({ lag }) => lag,
    CALLS: ({ calls }) => calls,
    ERRORS: ({ errors }) => errors,
    REDIRECTS: ({ redirects }) => redirects,
    'LAST SEEN': ({ lastSeenAt }) => time(lastSeenAt),
  });

export function strayLines({ keysScanned, strays, nodes }: StrayReport): Lines {
  const troubled = nodes.filter((node) => node.strays > 0 || node.error);
  const summary = `Scanned ${counted(keysScanned, 'key')} and found ${counted(strays, 'stray')}.`;
  if (troubled.length === 0) return [summary];
  return [
    summary,
    ...table(troubled, {
      NODE: ({ id }) => id,
      STRAYS: (node) => node.strays,
      IDENTICAL: ({ identical }) => identical,
      DIFFERENT: ({ different }) => different,
      'NOT ON OWNER': ({ missing }) => missing,
      HELD: ({ held }) => held,
      EXAMPLES: ({ examples }) => examples.slice(0, 3).join(', '),
      ERROR: ({ error }) => error,
    }),
  ];
}
