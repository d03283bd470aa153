import { PlacementError, quote } from '../errors.ts';
import type { KeyMapper } from '../keys/byte-mapper.ts';
import { createKeyMapper } from '../keys/key-mapper.ts';
import { type KeyMapping, type KeyMappingInput, resolveKeyMapping } from '../keys/key-mapping.ts';
import { sum } from '../planning/load-targets.ts';
import { applyNodeChange, describeNodeChange, type NodeChange } from '../planning/node-change.ts';
import { checkNodes, inJoinOrder, type NodeList, totalWeight, type WeightedNode } from '../strategies/nodes.ts';
import { DEFAULT_LOAD_FACTOR } from '../strategies/ring.ts';
import type { Strategy } from '../strategies/strategy.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { type ClusterInUse, fairById, measureStrategy, type StrategyFigures, type Scenario } from './figures.ts';
import { readKeySample } from './key-sample.ts';
import { recommend, type Recommendation } from './recommend.ts';

export interface CompareRequest {
  /** In the order of joining. */
  nodes: NodeList;
  /** Adds one node of average weight unless given. */
  change?: NodeChange;
  /** A sample of keys: text with one a line, or a list. Without one, every slot counts the same. */
  keys?: string | readonly string[];
  /** The database of those keys. It is 0 unless given. */
  db?: number;
  /** A bare `lexical` takes its split points from the sample. */
  keyMapping?: KeyMappingInput;
  virtualNodes?: number;
  /** The node whose failure is simulated, to show which nodes take over its slots. The first unless given. */
  failedNode?: string;
  /** With it, what moves is counted from this cluster's table, and so includes the switch to each strategy. */
  cluster?: ClusterInUse;
}

export interface StrategyResult {
  name: string;
  strategy: Strategy;
  /** It is the strategy of the cluster that was given. */
  inUse?: true;
  figures?: StrategyFigures;
  /** Why it has no figures: it cannot take these nodes or this change. */
  refusal?: string;
}

export interface Comparison {
  /** The change, in words. */
  change: string;
  /** Distinct keys in the sample; 0 without one. */
  sampledKeys: number;
  /** The least that can move between two even placements. */
  minimumMoved: number;
  failedNode: string;
  results: StrategyResult[];
  recommendation: Recommendation;
}

const MAX_COMPARED_NODES = 2000;
const LOOKUP_KEYS = 2000;

/** Measures every strategy on one set of nodes and one change. Only the timings depend on `clock`, in milliseconds. */
export function compareStrategies(request: CompareRequest, clock = () => performance.now()): Comparison {
  const before = checkNodes(request.nodes);
  const failedNode = request.failedNode ?? inJoinOrder(before)[0]!.id;
  if (!before.some((node) => node.id === failedNode)) {
    throw new PlacementError('invalid-nodes', `${quote(failedNode)} cannot fail: it is not one of the nodes.`);
  }
  const change = describeNodeChange(request.change ?? {}).length > 0 ? request.change! : addingOneNode(before);
  const after = applyNodeChange(before, change);
  if (Math.max(before.length, inJoinOrder(after).length) > MAX_COMPARED_NODES) {
    throw new PlacementError('limit-exceeded', `A comparison takes at most ${MAX_COMPARED_NODES} nodes.`);
  }

  const keys = request.keys === undefined ? [] : readKeySample(request.keys);
  const keyMapping = mappingFor(request.keyMapping, keys);
  const lookupKeys = Array.from({ length: LOOKUP_KEYS }, (_, i) => keys[i % keys.length] ?? `customer:${i * 7919}`);
  const { cluster } = request;
  const stored = keys.length === 0 ? cluster?.keys : undefined;
  const sampledKeys = stored ? Math.round(sum(stored)) : keys.length;
  const slotShares = stored
    ? Float64Array.from(stored, (count) => count / sampledKeys)
    : sharesOfSlots(createKeyMapper(keyMapping, request.db), keys);
  const scenario: Scenario = {
    before,
    after,
    failedNode,
    keyMapping,
    slotShares,
    sampled: keys.length > 0,
    lookupKeys,
    clock,
    cluster,
  };

  const results = strategiesToCompare(request.virtualNodes).map(([name, fresh]): StrategyResult => {
    const inUse = (cluster && variantOf(cluster.strategy) === variantOf(fresh)) || undefined;
    const strategy = inUse ? cluster!.strategy : fresh;
    try {
      return { name, strategy, inUse, figures: measureStrategy(strategy, scenario) };
    } catch (error) {
      // A fault in the request itself is the same for every strategy, and is the caller's to see.
      const refused = error instanceof PlacementError && /^(unsupported-change|limit-exceeded)$/.test(error.code);
      if (refused) return { name, strategy, inUse, refusal: error.message };
      throw error;
    }
  });
  const fairBefore = fairById(before);
  const minimumMoved = sum([...fairById(after)].map(([id, share]) => Math.max(0, share - (fairBefore.get(id) ?? 0))));
  // Among equals, the strategy in use is recommended.
  const candidates = results
    .toSorted((a, b) => Number(b.inUse ?? false) - Number(a.inUse ?? false))
    .flatMap(({ name, figures }) => (figures ? [{ name, figures }] : []));
  return {
    change: describeNodeChange(change).join('; '),
    sampledKeys,
    minimumMoved,
    failedNode,
    results,
    recommendation: recommend(candidates, scenario, minimumMoved, sampledKeys),
  };
}

const variantOf = (strategy: Strategy) =>
  strategy.type === 'ring' ? `ring ${strategy.preset} ${Boolean(strategy.boundedLoad)}` : strategy.type;

/** Lists the strategies, simplest first, which is the order in which equal ones are recommended. */
function strategiesToCompare(virtualNodes: number | undefined): [string, Strategy][] {
  const ring = { type: 'ring', ...(virtualNodes !== undefined && { virtualNodes }) } as const;
  return [
    ['slots', { type: 'slots' }],
    ['rendezvous', { type: 'rendezvous' }],
    ['ring', ring],
    ['bounded ring', { ...ring, boundedLoad: DEFAULT_LOAD_FACTOR }],
    ['ketama', { type: 'ring', preset: 'ketama' }],
    ['range', { type: 'range' }],
    ['maglev', { type: 'maglev' }],
    ['jump', { type: 'jump' }],
    ['modulo', { type: 'modulo' }],
  ];
}

function addingOneNode(nodes: readonly WeightedNode[]): NodeChange {
  const taken = new Set(nodes.map((node) => node.id));
  let id = 'new';
  for (let suffix = 2; taken.has(id); suffix++) id = `new-${suffix}`;
  const active = inJoinOrder(nodes);
  const uniform = active.every((node) => node.weight === active[0]!.weight);
  return { addNodes: [{ id, weight: uniform ? active[0]!.weight : totalWeight(active) / active.length }] };
}

function mappingFor(input: KeyMappingInput | undefined, keys: readonly string[]): KeyMapping {
  const bare = input?.type === 'lexical' && !input.splits && !input.sampleKeys;
  return resolveKeyMapping(bare ? { ...input, sampleKeys: keys } : input);
}

function sharesOfSlots({ slotOf }: KeyMapper, keys: readonly string[]): Float64Array {
  if (keys.length === 0) return new Float64Array(SLOT_COUNT).fill(1 / SLOT_COUNT);
  const counts = new Float64Array(SLOT_COUNT);
  for (const key of keys) counts[slotOf(key)]!++;
  return counts.map((count) => count / keys.length);
}
