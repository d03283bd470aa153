import { SCRIPT_COPY_PREFIX } from '@slotwise/protocol';
import { SCRIPT_ENGINE } from '../../model/server-settings.ts';
import { modulesIn } from '../../redis/server-settings.ts';
import { ReplyError } from '../../redis/connection.ts';
import { type Library, listLibraries } from '../../redis/libraries.ts';
import { type Concern, checkEachNode, type PreflightContext } from './preflight-context.ts';

/** Modules that come with a server whether they are wanted or not, each with the command that makes its keys. */
const BUILT_IN = new Map([['vectorset', 'VADD']]);

const sourcesOf = ({ incoming }: PreflightContext, target: string) => [
  ...new Set(incoming.get(target)!.map(({ from }) => from)),
];

/** Finds the modules that a source has and its target lacks. */
export async function modules(context: PreflightContext): Promise<Concern[]> {
  const { nodes, targets } = context;
  const loaded = new Map<string, string[]>();
  const unused = new Set<string>();
  const unread = await checkEachNode([...nodes.keys()], async (node) => {
    const text = await nodes.get(node)!.admin.call('INFO', 'modules', 'commandstats');
    loaded.set(node, modulesIn(text));
    for (const [name, command] of BUILT_IN) if (!text.includes(`cmdstat_${command}:`)) unused.add(`${node} ${name}`);
    return [];
  });
  if (unread.length > 0) return unread;
  return targets.flatMap((node) => {
    const lacked = new Map<string, Concern>();
    for (const source of sourcesOf(context, node)) {
      for (const name of loaded.get(source)!) {
        if (name === SCRIPT_ENGINE || loaded.get(node)!.includes(name) || lacked.get(name)?.verdict === 'fail')
          continue;
        const subject = `Node ${node} lacks the module ${name} of ${source}`;
        lacked.set(
          name,
          unused.has(`${source} ${name}`)
            ? {
                verdict: 'warn',
                node,
                message: `${subject}. No use of it was seen; a key of its type would stop the move.`,
              }
            : { verdict: 'fail', node, message: `${subject}. Load it there, or accept this check if no key needs it.` },
        );
      }
    }
    return [...lacked.values()];
  });
}

/** Finds the sources' function libraries that a target could not load, or has in another version. */
export async function functions(context: PreflightContext): Promise<Concern[]> {
  const { cluster, nodes, targets } = context;
  const libraries = new Map<string, Library[]>();
  const unread = await checkEachNode([...nodes.keys()], async (node) => {
    libraries.set(node, []);
    try {
      const all = await listLibraries(nodes.get(node)!.admin);
      libraries.set(
        node,
        all.filter(({ name }) => !name.startsWith(SCRIPT_COPY_PREFIX)),
      );
      return [];
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      return [{ verdict: 'warn', node, message: `Function names were not compared. ${error.message}` }];
    }
  });
  if (unread.some(({ verdict }) => verdict === 'fail')) return unread;

  // Every target gets the libraries of every source.
  const arriving = new Map(
    context.sources.flatMap((node) =>
      libraries.get(node)!.map((library) => [library.name, { node, library }] as const),
    ),
  );
  const serving = new Set(cluster.nodes.filter(({ slots }) => slots !== '').map(({ id }) => id));
  const clashes = targets.flatMap((node) => {
    const concerns: Concern[] = [];
    const held = new Map(libraries.get(node)!.map((library) => [library.name, library]));
    for (const [name, { node: source, library }] of arriving) {
      if (serving.has(node) && held.has(name)) {
        if (held.get(name)!.code.equals(library.code)) continue;
        const message = `Node ${node} keeps its own library ${name}, which differs from that of ${source}.`;
        concerns.push({ verdict: 'warn', node, message });
        continue;
      }
      held.delete(name);
      for (const other of held.values()) {
        const taken = library.functions.find((each) => other.functions.includes(each));
        if (!taken) continue;
        const message = `The function ${taken} of the library ${name} on ${source} cannot be loaded on ${node}, where the library ${other.name} has that name. Rename or delete one.`;
        concerns.push({ verdict: 'fail', node, message });
      }
      held.set(name, library);
    }
    return concerns;
  });
  return [...unread, ...clashes];
}
