import {
  describeFailedCleanUp,
  describeSealed,
  describeStop,
  hasEnded,
  type Migration,
  type MigrationReport,
} from '@slotwise/protocol';
import { percent } from '@slotwise/coordinator/figures';
import { counted, duration, shortened, size, table, time, whole } from '../format.ts';
import type { Lines } from '../terminal.ts';

export function progressText(migration: Migration): string {
  const { state, phase, slotsMoved, slotsTotal, keysCopied, bytesPerSecond, etaSeconds, waitingFor } = migration;
  const isRunning = state === 'running';
  return [
    `${percent(migration.progress)} ${isRunning ? phase : state}`,
    !migration.keyMapping && `${whole(slotsMoved)} of ${counted(slotsTotal, 'slot')}`,
    counted(keysCopied, 'key'),
    isRunning && `${size(bytesPerSecond)}/s`,
    isRunning && etaSeconds !== undefined && `${duration(etaSeconds)} left`,
    waitingFor && `waiting for ${waitingFor}`,
  ]
    .filter(Boolean)
    .join(', ');
}

const reportLines = (
  {
    actual,
    freezes,
    longestFreezeMs,
    verified,
    kept,
    safeToSwitchOff,
    notSafeToSwitchOff = [],
    stillSealed = [],
  }: MigrationReport,
  changesMapping: boolean,
): Lines => [
  `Moved ${changesMapping ? '' : `${counted(actual.slots, 'slot')} and `}${counted(actual.keys, 'key')} in ${duration(actual.seconds)}, with ${size(actual.bytes)} sent.`,
  freezes > 0 &&
    `${counted(freezes, 'freeze')}, the longest ${longestFreezeMs.toFixed(1)} ms. ${counted(verified.valuesCompared, 'value')} compared.`,
  ...kept.map(
    ({ node, slots, reason, count }) =>
      `Held ${count === undefined ? 'keys' : counted(count, 'key')} on ${node}, in slots ${shortened(slots)}: ${reason}`,
  ),
  safeToSwitchOff.length > 0 && `Safe to switch off: ${safeToSwitchOff.join(', ')}.`,
  ...notSafeToSwitchOff.map(({ node, reason }) => `Leave ${node} running. ${reason}`),
  ...stillSealed.flatMap((server) => describeSealed(server)),
];

export function migrationLines(migration: Migration): Lines {
  const { id, cluster, state, summary, reason, report, keyMapping, maxBytesPerSecond } = migration;
  const stoppedShort = hasEnded(migration) && state !== 'completed';
  return [
    `Migration ${id} (${state}): ${summary}`,
    reason,
    keyMapping?.version !== undefined && `The key mapping changed in map ${keyMapping.version}.`,
    ...describeStop(migration),
    ...describeFailedCleanUp(migration),
    ...(report ? reportLines(report, keyMapping !== undefined) : [progressText(migration)]),
    !report && maxBytesPerSecond !== undefined && `Limited to ${size(maxBytesPerSecond)}/s.`,
    stoppedShort && `To ${keyMapping ? 'try again' : 'move the rest'}: slotwise migrate ${cluster} --finish ${id}`,
    stoppedShort && migration.slotsMoved > 0 && `To undo it: slotwise migrate ${cluster} --reverse ${id}`,
  ];
}

export const migrationListLines = (migrations: Migration[]): Lines =>
  table(migrations, {
    ID: ({ id }) => id,
    STATE: ({ state }) => state,
    PROGRESS: ({ progress }) => percent(progress),
    CREATED: ({ createdAt }) => time(createdAt),
    BY: ({ startedBy }) => startedBy,
    SUMMARY: ({ summary }) => summary,
  });
