import { describeRemap, type Plan, SEAL_NOTICE } from '@slotwise/protocol';
import { checkLines } from '../checks.ts';
import { counted, duration, shortened, size, table, whole } from '../format.ts';
import type { Lines } from '../terminal.ts';
import { movedHomeLines } from './databases.ts';

const fromTo = (before: string, after: string) => (before === after ? before : `${before} → ${after}`);

/** One line for each reason, since most sources of a plan share theirs. */
function moverLines({ movers = [] }: Plan): Lines {
  const sources = new Map<string, string[]>();
  for (const { node, mover, reason } of movers) {
    const how = `${mover === 'stream' ? 'by the replication stream' : 'by scanning'}. ${reason}`;
    if (!sources.get(how)?.push(node)) sources.set(how, [node]);
  }
  return Array.from(sources, ([how, nodes]) => `From ${shortened(nodes.join(', '))}: ${how}`);
}

const mappingLines = ({ keyMapping, summary }: Plan): Lines =>
  keyMapping
    ? [
        ...keyMapping.changes.filter((change) => change !== summary).map((change) => `- ${change}`),
        describeRemap(keyMapping),
      ]
    : [];

export function planLines(plan: Plan): Lines {
  const { now, recentAverage, recentPeak } = plan.load;
  const notPassed = plan.checks.filter(({ verdict }) => verdict !== 'pass');
  return [
    `Plan ${plan.id}: ${plan.summary}`,
    ...mappingLines(plan),
    `It moves ${plan.keyMapping ? '' : `${counted(plan.slotsMoved, 'slot')}: `}about ${counted(plan.keysMoved, 'key')} and ${size(plan.bytesMoved)}, in about ${duration(plan.estimatedSeconds)}.`,
    `Commands a second: ${whole(now)} now; recently ${whole(recentAverage)} on average and ${whole(recentPeak)} at the peak.`,
    '',
    ...table(plan.nodes, {
      NODE: ({ id }) => id,
      CHANGE: ({ change }) => (change === 'kept' ? '' : change),
      WEIGHT: ({ weight }) => String(weight),
      SLOTS: ({ before, after }) => fromTo(whole(before.slots), whole(after.slots)),
      KEYS: ({ before, after }) => fromTo(whole(before.keys), whole(after.keys)),
      DATA: ({ before, after }) => fromTo(size(before.bytes), size(after.bytes)),
      'CALLS/S': ({ before, after }) =>
        after.callsPerSecond === undefined
          ? undefined
          : fromTo(whole(before.callsPerSecond!), whole(after.callsPerSecond)),
    }),
    '',
    ...movedHomeLines(plan),
    ...moverLines(plan),
    plan.seals && SEAL_NOTICE,
    `${plan.checks.length - notPassed.length} of ${counted(plan.checks.length, 'check')} passed.`,
    ...plan.checks
      .filter(({ name, verdict }) => name === 'balance' && verdict === 'pass')
      .map(({ message }) => message),
    ...checkLines(notPassed),
  ];
}
