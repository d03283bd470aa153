import { compareStrategies, type Comparison, parseDatabase, type PlacementNode } from '@slotwise/placement';
import { keyMappingInputSchema, MAX_NODES } from '@slotwise/protocol';
import type { Command } from 'commander';
import { type Cli, define, withCli } from '../define-command.ts';
import type { GlobalOptions } from '../endpoint.ts';
import { badInput } from '../exit.ts';
import { readText } from '../files.ts';
import { percent } from '@slotwise/coordinator/figures';
import { counted, size, table } from '../format.ts';
import { type Lines, Terminal } from '../terminal.ts';
import { repeatable, parseInlineYaml, listOf, numberIn, pairOf, weightOf } from '../option-values.ts';

interface CompareOptions {
  add?: string[];
  remove?: string[];
  weight?: { left: string; right: string }[];
  keys?: string;
  db?: number;
  keyMapping?: string;
  virtualNodes?: number;
  fail?: string;
  cluster?: string;
}

/** Parses a list of `id[=weight][@zone]`, or a count of nodes, whose ids then start at `n${before + 1}`. */
function nodesOf(texts: string[], before = 0): PlacementNode[] {
  const words = texts.flatMap((text) => listOf(text.replace(/\s*([=@])\s*/g, '$1')));
  if (words.length === 1 && /^\d+$/.test(words[0]!)) {
    const length = numberIn('A count of nodes', 1, MAX_NODES)(words[0]!);
    return Array.from({ length }, (_, index) => ({ id: `n${before + index + 1}` }));
  }
  // The comma of "a=1,5" or "1,000" would otherwise make a node of what follows it.
  const split = texts.find((text) => /(=[\d.]+|^\s*\d{1,3}),\d+(?![^\s,;@])/.test(text));
  if (split) throw badInput(`A comma separates nodes, so "${split}" is ambiguous. Write numbers like 1.5 and 1000.`);
  return words.map((word) => {
    const [, id, weight, zone] = /^([^=@]+)(?:=([^=@]+))?(?:@([^=@]+))?$/.exec(word) ?? [];
    if (id === undefined) throw badInput(`A node is written like a, a=2 or a=2@east, not "${word}".`);
    return { id, weight: weight === undefined ? 1 : weightOf(weight), zone };
  });
}

function comparisonLines(comparison: Comparison): Lines {
  const { change, sampledKeys, minimumMoved, failedNode, results, recommendation } = comparison;
  const measured = results.flatMap(({ name, inUse, figures }) =>
    figures ? [{ name: inUse ? `${name} (in use)` : name, ...figures }] : [],
  );
  const above = (peak: number) => percent(Math.max(0, peak - 1));
  return [
    `Change: ${change}. An even placement has to move ${percent(minimumMoved)} of the keys.`,
    sampledKeys > 0 ? `Measured on ${counted(sampledKeys, 'distinct key')}.` : 'Every slot counts the same.',
    '',
    ...table(measured, {
      STRATEGY: ({ name }) => name,
      BEFORE: ({ peakBefore }) => above(peakBefore),
      AFTER: ({ peakAfter }) => above(peakAfter),
      MOVED: ({ moved }) => percent(moved),
      'SWITCH ALONE': ({ switchMoved }) => (switchMoved === undefined ? undefined : percent(switchMoved)),
      HEIRS: ({ heirs }) => heirs.length,
      'TOP HEIR': ({ heirs: [top] }) => top && `${top.node} ${percent(top.share)}`,
      LOOKUP: ({ lookupNs }) => `${Math.round(lookupNs)} ns`,
      BUILD: ({ buildMs }) => `${buildMs.toFixed(1)} ms`,
      MEMORY: ({ memoryBytes }) => size(memoryBytes),
    }),
    ...results.map(({ name, refusal }) => refusal !== undefined && `${name}: ${refusal}`),
    '',
    'BEFORE and AFTER: how far the fullest node is above its fair share.',
    `HEIRS: the nodes that take the keys of ${failedNode} if it fails.`,
    'LOOKUP and MEMORY: the method used alone. In a cluster, every strategy costs what slots does.',
    '',
    `Recommended: ${recommendation.name}. ${recommendation.reason}`,
  ];
}

/** Builds the comparison's request. Nodes that are added by count are numbered from `lastNumber + 1`. */
const requestOf = async (options: CompareOptions, lastNumber: number) => ({
  change: {
    addNodes: options.add && nodesOf(options.add, lastNumber),
    removeNodes: options.remove,
    weights: Object.fromEntries(options.weight?.map(({ left, right }) => [left, weightOf(right)]) ?? []),
  },
  keys: options.keys === undefined ? undefined : await readText(options.keys),
  db: options.db,
  virtualNodes: options.virtualNodes,
  failedNode: options.fail?.trim(),
});

async function compareOnCluster({ api, out }: Cli, texts: string[], options: CompareOptions): Promise<void> {
  if (texts.length > 0 || options.keyMapping)
    throw badInput("With --cluster, give no nodes and no --key-mapping: the cluster's own are used.");
  const name = options.cluster!.trim();
  const { nodes } = await api.getCluster({ name });
  const lastNumber = Math.max(nodes.length, ...nodes.map(({ id }) => Number(/^n(\d+)$/.exec(id)?.[1] ?? 0)));
  out.show(await api.compareOnCluster({ name, body: await requestOf(options, lastNumber) }), comparisonLines);
}

export function addCompareCommand(program: Command): void {
  define(
    program,
    'compare [nodes...]',
    'Measure every strategy on a number of nodes, or a list of id[=weight][@zone]; only --cluster needs a coordinator',
    'compare 3',
    'compare a=2@east b@east c@west --remove b --keys keys.txt',
  )
    .option('--cluster <name>', "start from this cluster's nodes, table and keys; MOVED then includes the switch")
    .option('--add <nodes>', 'nodes to add, or how many; one is added if no change is given', repeatable(String))
    .option('--remove <id>', 'remove a node', repeatable(listOf))
    .option('--weight <id=weight>', "change a node's weight", repeatable(pairOf('--weight', 'n1=2')))
    .option('--keys <file>', 'a sample of your keys, one a line; - for standard input')
    .option('--db <number>', 'the database of those keys', parseDatabase)
    .option('--key-mapping <mapping>', 'crc16, lexical, or settings such as {type: numeric, maxId: 2000000}')
    .option('--virtual-nodes <count>', 'ring points for a node of weight 1', numberIn('--virtual-nodes', 1, 10_000))
    .option('--fail <id>', 'the node whose heirs are shown; the first unless given')
    .action(async (texts: string[], options: CompareOptions, command: Command) => {
      if (options.cluster !== undefined) return withCli(compareOnCluster)(texts, options, command);
      const nodes = nodesOf(texts.length > 0 ? texts : ['3']);
      const comparison = compareStrategies({
        nodes,
        ...(await requestOf(options, nodes.length)),
        keyMapping: await parseInlineYaml('--key-mapping', options.keyMapping, keyMappingInputSchema),
      });
      new Terminal(command.optsWithGlobals<GlobalOptions>().json ?? false).show(comparison, comparisonLines);
    });
}
