import type { BigKey } from '@slotwise/protocol';
import { sleep } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import { type Connection, ReplyError } from '../../redis/connection.ts';
import { type Concern, checkEachNode, isScanned, type PreflightContext } from './preflight-context.ts';
import { describeBigKey } from './sizes.ts';

/** Copying a collection of this size takes about half a second, during which the calls on its slot pile up. */
const TOO_BIG_FOR_A_FREEZE_BYTES = 16 * 1024 * 1024;
const WATCH_MS = 500;

/** A plan shows a key that is not text with `\xNN` for its odd bytes, which a key of text may also hold as it is. */
function readingsOf(text: string): Buffer[] {
  const unescaped = text.replace(/\\x([\da-f]{2})/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  return [Buffer.from(text), Buffer.from(unescaped, 'latin1')];
}

/** Whether a scan would have to copy the key again in its slot's freeze. It closes the connection. */
async function isBusy(connection: Connection, { key, type }: BigKey): Promise<boolean> {
  try {
    // Consumer groups change without notice, so a stream that has any is always copied again.
    const groups = type === 'stream' && (await connection.call<unknown[]>('XINFO', 'GROUPS', key).catch(() => []));
    if (groups && groups.length > 0) return true;
    await connection.call('WATCH', ...readingsOf(key));
    await sleep(systemRuntime, WATCH_MS);
    await connection.call('MULTI');
    return (await connection.call<unknown[] | null>('EXEC')) === null;
  } finally {
    connection.close();
  }
}

/** A scan learns only that a key has changed, so it copies a busy key while the key's slot is frozen. */
export function busyKeys(
  { plan }: PreflightContext,
  connect: (node: string) => Promise<Connection>,
): Promise<Concern[]> {
  const suspects = plan.biggestKeys.filter(
    ({ node, bytes }) => bytes > TOO_BIG_FOR_A_FREEZE_BYTES && isScanned(plan, node),
  );
  const judge = async (suspect: BigKey): Promise<Concern[]> => {
    const { node, db = 0 } = suspect;
    const subject = describeBigKey(suspect);
    try {
      if (!(await isBusy((await connect(node)).in(db), suspect))) return [];
    } catch (error) {
      if (!(error instanceof ReplyError)) throw error;
      return [{ verdict: 'warn', node, message: `${subject}, and could not be watched for writes. ${error.message}` }];
    }
    const why = plan.movers!.find((each) => each.node === node)!.reason;
    const message = `${subject} and is in use, so calls on that slot would wait, and could fail, while it is copied. Node ${node} has to be scanned. ${why} Change that, move the key when it is quiet, or accept this check.`;
    return [{ verdict: 'fail', node, message }];
  };
  return checkEachNode([...new Set(suspects.map(({ node }) => node))], async (node) =>
    (await Promise.all(suspects.filter((suspect) => suspect.node === node).map(judge))).flat(),
  );
}
