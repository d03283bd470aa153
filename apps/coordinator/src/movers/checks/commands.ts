import { ignoreRefusal } from '../../redis/connection.ts';
import { readDurability } from '../../redis/persistence.ts';
import { readRenamedCommands, unknownCommands } from '../../redis/renamed-commands.ts';
import { type Concern, checkEachNode, type PreflightContext } from './preflight-context.ts';

/** What the movers run on keys of any type, besides the commands that a node needs in order to join. */
const MOVER_COMMANDS = ['unlink', 'mset', 'pexpireat', 'pexpiretime', 'multi', 'exec', 'time', 'pubsub', 'function'];
/** Slotwise's clients may not run these on a node, and a move does without them. */
const NEVER_MISSED = ['flushall', 'flushdb', 'swapdb', 'move', 'migrate'];

const listed = (commands: string[]) => commands.join(', ').toUpperCase();

/** Finds the nodes whose `rename-command` would stop the move, or writes that work on their sources. */
export async function commands({ cluster, nodes, targets, incoming }: PreflightContext): Promise<Concern[]> {
  const renamed = new Map<string, string[] | undefined>();
  const ofMovers = await checkEachNode([...nodes.keys()], async (node) => {
    const { admin, info } = nodes.get(node)!;
    renamed.set(node, await readRenamedCommands(admin).catch(ignoreRefusal));
    const persists = cluster.purpose === 'store' && incoming.has(node);
    const { disk, replicas } = persists ? await readDurability(admin, info) : { disk: 'none', replicas: 0 };
    const missing = await unknownCommands(admin, [
      ...MOVER_COMMANDS,
      ...(disk === 'snapshots' || disk === 'unknown' ? ['bgsave'] : []),
      ...(replicas > 0 ? ['wait'] : []),
    ]);
    const message = `Node ${node} lacks ${listed(missing)}, which a move needs. Take that rename-command out of its configuration.`;
    return missing.length > 0 ? [{ verdict: 'fail', node, message }] : [];
  });
  const ofClients = targets.flatMap((node): Concern[] => {
    const worksOnSource = (command: string) =>
      incoming.get(node)!.some(({ from }) => renamed.get(from)?.includes(command) === false);
    const lost = renamed.get(node)?.filter((command) => !NEVER_MISSED.includes(command) && worksOnSource(command));
    if (!lost?.length) return [];
    const message = `Node ${node} lacks ${listed(lost)}, which a source has. Take that rename-command out of its configuration, or accept this check if nothing needs it.`;
    return [{ verdict: 'fail', node, message }];
  });
  return [...ofMovers, ...ofClients];
}
