import {
  coverageUnder,
  type Home,
  homeName,
  homesOf,
  type Prefix,
  prefixesOf,
  spreadPatterns,
} from '@slotwise/placement';
import { type Finding, shellWord, type SlotLoad } from '@slotwise/protocol';
import { total } from '../../../model/figures.ts';
import type { Published } from '../../../model/published.ts';
import type { KeyRate } from '../client-reports.ts';
import type { NodeSample } from '../node-sample.ts';
import { acknowledgeable } from './acknowledgements.ts';
import type { Measure } from './measures.ts';
import { outgrownBy } from './outgrown.ts';
import { wholePercent } from './wording.ts';

/** Advice aims to leave a home with this part of its node's share, so that it has room to grow. */
const AIM = 0.8;
/** A client names only its busiest keys, so a few of them have to make a prefix. */
const FEWEST_BUSY_KEYS = 4;

/** What is known of how a cluster's keys and calls are shared. */
export interface LoadEvidence {
  published: Published;
  load: SlotLoad;
  samples: Map<string, NodeSample>;
  keyRates: KeyRate[];
}

function prefixesAtHome({ published, load, samples, keyRates }: LoadEvidence, { db, slot }: Home, measure: Measure) {
  if (measure.field === 'bytes') return samples.get(published.table[slot]!)?.databases.get(db)?.home?.prefixes ?? [];
  const named = keyRates.filter((key) => key.slot === slot && (key.db ?? 0) === db);
  // The calls on keys that no client has named are taken to go to keys like those that were named.
  const unnamed = Math.max(0, load.callsPerSecond[slot]! - total(named.map(({ rate }) => rate))) / named.length;
  return prefixesOf(
    named.map(({ key, rate }) => [key, rate + unnamed]),
    FEWEST_BUSY_KEYS,
  );
}

/** The fewest of the heaviest prefixes that add up to `amount`, or all of them. */
const heaviestFor = (prefixes: Prefix[], amount: number): Prefix[] =>
  prefixes.filter((_, index) => total(prefixes.slice(0, index).map((prefix) => prefix.amount)) < amount);

/** Says which prefixes to spread so that a home keeps no more than `room`, if any would do that. */
export function adviseSpreading(
  evidence: LoadEvidence,
  home: Home,
  measure: Measure,
  room: number,
): Pick<Finding, 'remedy' | 'plan'> | undefined {
  const { name, keyMapping, trialRecord } = evidence.published.cluster;
  const { db, slot, whole } = home;
  const present = evidence.load[measure.field][slot]!;
  const spreading = (patterns: string[]) => ({
    ...keyMapping,
    spread: { ...keyMapping.spread, [db]: [...spreadPatterns(keyMapping, db)!, ...patterns] },
  });
  // What the trial saw stays on record after the split, and a prefix must not part keys that it saw together.
  const coverageNow = coverageUnder(keyMapping);
  const running = trialRecord?.commands.filter((command) => (command.db ?? 0) === db && coverageNow(command).by) ?? [];
  const isSafe = ({ pattern }: Prefix) => {
    const coverageThen = coverageUnder(spreading([pattern]));
    return running.every((command) => coverageThen(command).by);
  };
  const chosen = heaviestFor(prefixesAtHome(evidence, home, measure).filter(isSafe), present - room * AIM);
  const leaving = total(chosen.map(({ amount }) => amount));
  if (chosen.length === 0 || present - leaving > room) return undefined;
  const patterns = chosen.map(({ pattern }) => pattern);
  const sentences = [
    `Spread ${patterns.join(' and ')}, with ${wholePercent(Math.min(1, leaving / present))} of its ${measure.noun}, unless scripts or transactions use such keys together with others.`,
    whole && 'Keys with a hash tag or in a group then leave it too.',
    `Run: slotwise database spread ${name} ${db} ${patterns.some((pattern) => pattern.startsWith('-')) ? '-- ' : ''}${patterns.map(shellWord).join(' ')}`,
  ];
  return { remedy: sentences.filter(Boolean).join(' '), plan: { keyMapping: spreading(patterns) } };
}

export function homeFindings(evidence: LoadEvidence): Finding[] {
  const { published, load } = evidence;
  return homesOf(published.cluster.keyMapping).flatMap((home) => {
    const outgrown = outgrownBy(published, load, home.slot);
    if (!outgrown) return [];
    const { measure, node, room } = outgrown;
    return {
      ...acknowledgeable('big-home', home.db, measure.noun),
      severity: 'warning',
      title: `${homeName(home).replace(/^./, (first) => first.toUpperCase())} has outgrown a node's share`,
      evidence: outgrown.evidence,
      ...(adviseSpreading(evidence, home, measure, room) ?? {
        remedy: `No prefix was found that can be spread and would take enough of it away. Give node ${node} a greater weight, split the keys that have most of the ${measure.noun}, or give one of its applications another database.`,
      }),
      node,
    };
  });
}
