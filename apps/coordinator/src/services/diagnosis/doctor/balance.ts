import {
  balanceLoad,
  DEFAULT_VIRTUAL_NODES,
  explainGathering,
  homeName,
  homesOf,
  type KeyMapping,
  slotsByOwner,
} from '@slotwise/placement';
import { type Finding, type HotSpots, inDatabase, type SlotLoad, whole } from '@slotwise/protocol';
import { megabytes, total } from '../../../model/figures.ts';
import type { Published } from '../../../model/published.ts';
import type { Cluster, ClusterNode } from '../../../model/records.ts';
import { ownedSlots, sumOver } from '../owned-slots.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { adviseSpreading, type LoadEvidence } from './homes.ts';
import { type Measure, MEASURES } from './measures.ts';
import { wholePercent, firstFew } from './wording.ts';

const MB = 2 ** 20;
/** How many times its fair share a node may have. */
const TOLERATED_IMBALANCE = { slots: 1.1, load: 1.3 };
const BIG_KEY_BYTES = 8 * MB;
const HOT = { share: 0.05, callsPerSecond: 50 };

/** Finds the node that is furthest above its weighted share of a load. */
function heaviest({ nodes }: Cluster, loadOf: (node: ClusterNode) => number) {
  const loads = nodes.map(loadOf);
  const [allLoad, weights] = [total(loads), total(nodes.map(({ weight }) => weight))];
  const ranked = nodes
    .map((node, index) => ({ node, load: loads[index]!, fair: (allLoad * node.weight) / weights }))
    .filter(({ fair }) => fair > 0)
    .sort((a, b) => b.load / b.fair - a.load / a.fair);
  return { ...ranked[0]! };
}

function unevenSlots(cluster: Cluster): Finding[] {
  const { strategy } = cluster;
  // These tables are uneven on purpose.
  if (strategy.type === 'range' || ('balanceBy' in strategy && strategy.balanceBy)) return [];
  const { node, load, fair } = heaviest(cluster, (each) => ownedSlots(each).length);
  if (!node || load <= Math.ceil(fair) || load <= fair * TOLERATED_IMBALANCE.slots) return [];
  const evidence = `Node ${node.id} owns ${whole(load)} slots, ${wholePercent(load / fair)} of its fair share of ${whole(fair)}.`;
  const common = { severity: 'warning', node: node.id, evidence } as const;
  const points = strategy.type === 'ring' ? (strategy.virtualNodes ?? Infinity) : Infinity;
  if (strategy.type === 'ring' && points < DEFAULT_VIRTUAL_NODES) {
    return [
      {
        ...common,
        code: 'few-virtual-nodes',
        title: `The ring has only ${points} points a node`,
        remedy: `Raise virtualNodes to ${DEFAULT_VIRTUAL_NODES}, or use the slots strategy, which is exact.`,
        plan: { strategy: { ...strategy, virtualNodes: DEFAULT_VIRTUAL_NODES } },
      },
    ];
  }
  return [
    {
      ...common,
      ...acknowledgeable('uneven-slots', node.id, load),
      title: 'Slots are unevenly shared',
      remedy: 'Unless you moved them on purpose, even them out with the slots strategy, which moves the fewest.',
      plan: { strategy: { type: 'slots' }, balanceBy: 'slots' },
    },
  ];
}

/** Whether the best table still leaves a node with too much, as three equal homes do on two nodes. */
function defiesBalancing({ cluster, table }: Published, values: number[]): boolean {
  const slotsOf = slotsByOwner(balanceLoad({ nodes: cluster.nodes, current: table, load: values }));
  const { load, fair } = heaviest(cluster, ({ id }) => sumOver(slotsOf.get(id) ?? [], values));
  return load > fair * TOLERATED_IMBALANCE.load;
}

function unevenLoad(known: LoadEvidence, measure: Measure): Finding[] {
  const { cluster, table } = known.published;
  const { field, noun: by, least, show } = measure;
  const values = known.load[field];
  const { node, load, fair } = heaviest(cluster, (each) => sumOver(ownedSlots(each), values));
  if (!node || load < least || load <= fair * TOLERATED_IMBALANCE.load) return [];
  const biggestSlot = ownedSlots(node).reduce((a, b) => (values[b]! > values[a]! ? b : a));
  const evidence = `Node ${node.id} has ${show(load)}, ${wholePercent(load / fair)} of its fair share of ${show(fair)}.`;
  const common = {
    code: `uneven-${by}`,
    severity: 'warning',
    title: `Node ${node.id} has too much of the ${by}`,
    node: node.id,
  } as const;
  const homes = homesOf(cluster.keyMapping).filter(({ slot }) => table[slot] === node.id && values[slot]! > 0);
  if (values[biggestSlot]! <= fair) {
    if (homes.length === 0 || !defiesBalancing(known.published, values))
      return [{ ...common, evidence, remedy: `Balance by ${by}.`, plan: { balanceBy: by } }];
    const advice = homes
      .toSorted((a, b) => values[b.slot]! - values[a.slot]!)
      .map((home) => adviseSpreading(known, home, measure, Math.max(values[home.slot]! - (load - fair), fair / 4)))
      .find(Boolean);
    return [
      {
        ...common,
        ...acknowledgeable(common.code, node.id, ...homes.map(({ db }) => db)),
        evidence: `${evidence} It has ${firstFew(homes.map(homeName))}, and no table shares such big slots evenly.`,
        ...(advice ?? { remedy: `Give node ${node.id} a greater weight, or add a node.` }),
      },
    ];
  }
  const isWorthBalancing = load > values[biggestSlot]! * 1.1;
  // The finding big-home says all that there is to say of a node that has little besides a home.
  if (!isWorthBalancing && homes.some(({ slot }) => slot === biggestSlot)) return [];
  const cause = explainGathering(cluster.keyMapping, biggestSlot) ?? 'Spread its keys over more names or hash tags.';
  const meanwhile = isWorthBalancing ? ` Balancing by ${by} moves the node's other load away.` : '';
  return [
    {
      ...common,
      ...acknowledgeable(common.code, biggestSlot),
      evidence: `${evidence} Slot ${biggestSlot} alone has ${show(values[biggestSlot]!)}.`,
      remedy: `No table can split a slot. ${cause}${meanwhile}`,
      ...(isWorthBalancing && { plan: { balanceBy: by } }),
    },
  ];
}

const keyName = ({ key, db }: { key: string; db?: number }) => key + inDatabase(db);

function bigKeys({ biggestKeys }: SlotLoad): Finding[] {
  const big = biggestKeys.filter(({ bytes }) => bytes >= BIG_KEY_BYTES);
  if (big.length === 0) return [];
  return [
    {
      ...acknowledgeable('big-key', big.map(keyName).sort()),
      severity: 'warning',
      title: 'Some keys are very big',
      evidence: `${firstFew(big.map((key) => `${keyName(key)} (${key.type}, ${megabytes(key.bytes)}, on ${key.node})`))}.`,
      remedy:
        'Split each into smaller keys. Reading one whole stalls its node, and writing to it during a move holds up its slot.',
      node: big[0]!.node,
    },
  ];
}

/** These come with no plan, since a move would only make the same key or slot hot on another node. */
function hotSpots({ keys, slots }: HotSpots, keyMapping: KeyMapping): Finding[] {
  const isHot = (spot: HotSpots['slots'][number]) =>
    spot.share >= HOT.share && spot.callsPerSecond >= HOT.callsPerSecond;
  const describe = (spot: HotSpots['slots'][number], what: string) => ({
    severity: 'warning' as const,
    title: `${what} is hot`,
    evidence: `It takes about ${whole(spot.callsPerSecond)} calls a second, ${wholePercent(spot.share)} of all, in slot ${spot.slot} on node ${spot.node}.`,
    node: spot.node,
  });
  const hotKeys = keys.filter(isHot).slice(0, 5);
  // A home or a group is busy on purpose, and has a finding of its own once it is too busy for its node.
  const isExplained = (slot: number) => hotKeys.some((key) => key.slot === slot) || explainGathering(keyMapping, slot);
  const hotSlots = slots.filter((spot) => isHot(spot) && !isExplained(spot.slot)).slice(0, 5);
  return [
    ...hotKeys.map((spot) => ({
      ...describe(spot, `The key ${keyName(spot)}`),
      ...acknowledgeable('hot-key', keyName(spot)),
      remedy:
        "If it is mostly read, turn on the SDK's near cache. If it is written, split it over several keys. It would be as hot on any other node.",
    })),
    ...hotSlots.map((spot) => ({
      ...describe(spot, `Slot ${spot.slot}`),
      ...acknowledgeable('hot-slot', spot.slot),
      remedy:
        'Many busy keys share a hash tag or a range. Split them over more. The slot would be as hot on any other node.',
    })),
  ];
}

/** Reports imbalance and big or hot keys. Imbalance is left out while a node is down or slots are moving. */
export function balanceFindings(known: LoadEvidence, hot: HotSpots, settled: boolean): Finding[] {
  const { cluster } = known.published;
  const shares = settled ? [...unevenSlots(cluster), ...MEASURES.flatMap((measure) => unevenLoad(known, measure))] : [];
  return [...shares, ...hotSpots(hot, cluster.keyMapping), ...bigKeys(known.load)];
}
