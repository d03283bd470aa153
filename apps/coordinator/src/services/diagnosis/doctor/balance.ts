import { DEFAULT_VIRTUAL_NODES } from '@slotwise/placement';
import { type Finding, type HotSpots, type SlotLoad, whole } from '@slotwise/protocol';
import { megabytes, total } from '../../../model/figures.ts';
import type { Cluster } from '../../../model/records.ts';
import { ownedSlots, sumOver } from '../owned-slots.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { wholePercent, firstFew } from './wording.ts';

const MB = 2 ** 20;
/** How many times its fair share a node may have. */
const TOLERATED_IMBALANCE = { slots: 1.1, load: 1.3 };
/** Below these amounts on a node, an imbalance is noise and does no harm. */
const SMALLEST_WORTH_BALANCING = { bytes: MB, callsPerSecond: 100 };
const BIG_KEY_BYTES = 8 * MB;
const HOT_SHARE = 0.05;

/** Finds the node that is furthest above its weighted share of a load. */
function heaviest({ nodes }: Cluster, loadOf: (slots: readonly number[]) => number) {
  const loads = nodes.map((node) => loadOf(ownedSlots(node)));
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
  const { node, load, fair } = heaviest(cluster, (slots) => slots.length);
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

function unevenLoad(cluster: Cluster, slotLoad: SlotLoad, measure: 'bytes' | 'callsPerSecond'): Finding[] {
  const values = slotLoad[measure];
  const { node, load, fair } = heaviest(cluster, (slots) => sumOver(slots, values));
  if (!node || load < SMALLEST_WORTH_BALANCING[measure] || load <= fair * TOLERATED_IMBALANCE.load) return [];
  const [by, show] =
    measure === 'bytes'
      ? (['memory', megabytes] as const)
      : (['traffic', (n: number) => `${whole(n)} calls a second`] as const);
  const biggestSlot = ownedSlots(node).reduce((a, b) => (values[b]! > values[a]! ? b : a));
  const evidence = `Node ${node.id} has ${show(load)}, ${wholePercent(load / fair)} of its fair share of ${show(fair)}.`;
  const common = {
    code: `uneven-${by}`,
    severity: 'warning',
    title: `Node ${node.id} has too much of the ${by}`,
    node: node.id,
  } as const;
  if (values[biggestSlot]! <= fair)
    return [{ ...common, evidence, remedy: `Balance by ${by}.`, plan: { balanceBy: by } }];
  const isWorthBalancing = load > values[biggestSlot]! * 1.1;
  const meanwhile = isWorthBalancing ? ` Until then, balancing by ${by} moves the node's other load away.` : '';
  return [
    {
      ...common,
      ...acknowledgeable(common.code, biggestSlot),
      evidence: `${evidence} Slot ${biggestSlot} alone has ${show(values[biggestSlot]!)}.`,
      remedy: `No table can split a slot: spread its keys over more names or hash tags.${meanwhile}`,
      ...(isWorthBalancing && { plan: { balanceBy: by } }),
    },
  ];
}

function bigKeys({ biggestKeys }: SlotLoad): Finding[] {
  const big = biggestKeys.filter(({ bytes }) => bytes >= BIG_KEY_BYTES);
  if (big.length === 0) return [];
  return [
    {
      ...acknowledgeable('big-key', big.map(({ key }) => key).sort()),
      severity: 'warning',
      title: 'Some keys are very big',
      evidence: `${firstFew(big.map(({ key, type, bytes, node }) => `${key} (${type}, ${megabytes(bytes)}, on ${node})`))}.`,
      remedy:
        'Split each into smaller keys. Reading one whole stalls its node, and writing to it during a move holds up its slot.',
      node: big[0]!.node,
    },
  ];
}

/** These come with no plan, since a move would only make the same key or slot hot on another node. */
function hotSpots({ keys, slots }: HotSpots): Finding[] {
  const isHot = (spot: HotSpots['slots'][number]) =>
    spot.share >= HOT_SHARE && spot.callsPerSecond >= SMALLEST_WORTH_BALANCING.callsPerSecond / 2;
  const describe = (spot: HotSpots['slots'][number], what: string) => ({
    severity: 'warning' as const,
    title: `${what} is hot`,
    evidence: `It takes about ${whole(spot.callsPerSecond)} calls a second, ${wholePercent(spot.share)} of all, in slot ${spot.slot} on node ${spot.node}.`,
    node: spot.node,
  });
  const hotKeys = keys.filter(isHot).slice(0, 5);
  const hotSlots = slots.filter((spot) => isHot(spot) && !hotKeys.some(({ slot }) => slot === spot.slot)).slice(0, 5);
  return [
    ...hotKeys.map((spot) => ({
      ...describe(spot, `The key ${spot.key}`),
      ...acknowledgeable('hot-key', spot.key),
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
export function balanceFindings(cluster: Cluster, load: SlotLoad, hot: HotSpots, settled: boolean): Finding[] {
  const shares = settled
    ? [...unevenSlots(cluster), ...unevenLoad(cluster, load, 'bytes'), ...unevenLoad(cluster, load, 'callsPerSecond')]
    : [];
  return [...shares, ...hotSpots(hot), ...bigKeys(load)];
}
