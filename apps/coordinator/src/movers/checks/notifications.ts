import { sendsFewerEvents } from '../../model/server-settings.ts';
import { ReplyError } from '../../redis/connection.ts';
import { type Concern, checkEachNode, type PreflightContext } from './preflight-context.ts';

const SETTING = 'notify-keyspace-events';

/** Finds the targets that would not send keyspace events which their sources send, so that subscribers would miss them. */
export async function notifications({ nodes, targets, incoming }: PreflightContext): Promise<Concern[]> {
  const flags = new Map<string, string | undefined>();
  const unread = await checkEachNode([...nodes.keys()], async (node) => {
    try {
      flags.set(node, (await nodes.get(node)!.admin.call<string[]>('CONFIG', 'GET', SETTING))[1]);
    } catch (error) {
      // CONFIG may be forbidden or renamed, and then there is nothing to compare.
      if (!(error instanceof ReplyError)) throw error;
    }
    return [];
  });
  const silent = targets.flatMap((node): Concern[] => {
    const own = flags.get(node);
    const sendsMore = (sent = '') => own !== undefined && sendsFewerEvents(own, sent);
    const source = incoming.get(node)!.find(({ from }) => sendsMore(flags.get(from)))?.from;
    if (source === undefined) return [];
    const message = `Node ${node} would not send all the keyspace events that ${source} sends. Set ${SETTING} to ${flags.get(source)} there, or accept this check.`;
    return [{ verdict: 'fail', node, message }];
  });
  return [...unread, ...silent];
}
