import { type Home, homeName, homesOf, type Prefix, prefixesOf, spreadPatterns } from '@slotwise/placement';
import { type Finding, shellWord, type SlotLoad } from '@slotwise/protocol';
import { total } from '../../../model/figures.ts';
import type { Published } from '../../../model/published.ts';
import type { KeyRate } from '../client-reports.ts';
import type { NodeSample } from '../node-sample.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { type Measure, MEASURES } from './measures.ts';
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
  const { name, keyMapping } = evidence.published.cluster;
  const { db, slot, whole } = home;
  const present = evidence.load[measure.field][slot]!;
  const chosen = heaviestFor(prefixesAtHome(evidence, home, measure), present - room * AIM);
  const leaving = total(chosen.map(({ amount }) => amount));
  if (chosen.length === 0 || present - leaving > room) return undefined;
  const patterns = chosen.map(({ pattern }) => pattern);
  const spread = { ...keyMapping.spread, [db]: [...spreadPatterns(keyMapping, db)!, ...patterns] };
  const sentences = [
    `Spread ${patterns.join(' and ')}, with ${wholePercent(Math.min(1, leaving / present))} of its ${measure.noun}, unless scripts or transactions use such keys together with others.`,
    whole && 'Keys with a hash tag or in a group then leave it too.',
    `Run: slotwise database spread ${name} ${db} ${patterns.some((pattern) => pattern.startsWith('-')) ? '-- ' : ''}${patterns.map(shellWord).join(' ')}`,
  ];
  return { remedy: sentences.filter(Boolean).join(' '), plan: { keyMapping: { ...keyMapping, spread } } };
}

/** A home lies in one slot, so no table can share it among nodes. */
export function homeFindings(evidence: LoadEvidence): Finding[] {
  const { published, load } = evidence;
  const { keyMapping, nodes } = published.cluster;
  const weights = total(nodes.map(({ weight }) => weight));
  return homesOf(keyMapping).flatMap((home) => {
    const owner = nodes.find(({ id }) => id === published.table[home.slot])!;
    const fairShare = owner.weight / weights;
    const shareOf = ({ field }: Measure) => load[field][home.slot]! / total(load[field]);
    const measure = MEASURES.find((each) => load[each.field][home.slot]! >= each.least && shareOf(each) > fairShare);
    if (!measure) return [];
    const amount = measure.show(load[measure.field][home.slot]!);
    return {
      ...acknowledgeable('big-home', home.db, measure.noun),
      severity: 'warning',
      title: `${homeName(home).replace(/^./, (first) => first.toUpperCase())} has outgrown a node's share`,
      evidence: `Its slot, ${home.slot}, has ${amount}, ${wholePercent(shareOf(measure))} of the ${measure.noun}, and the share of node ${owner.id} is ${wholePercent(fairShare)}.`,
      ...(adviseSpreading(evidence, home, measure, fairShare * total(load[measure.field])) ?? {
        remedy: `No prefix was found that can be spread and would take enough of it away. Give node ${owner.id} a greater weight, split the keys that have most of the ${measure.noun}, or give each big queue a key group.`,
      }),
      node: owner.id,
    };
  });
}
