import { SCRIPT_COPY_PREFIX as PREFIX } from '@slotwise/protocol/wire';
import type { Script } from '../connections/call.ts';
import { ignore } from '../errors.ts';
import type { Router } from '../routing/router.ts';
import { waitAtMost } from '../wait.ts';

// Redis never returns a script's source, so its script cache cannot be copied to a new node. Function libraries are
// copied, replicated and saved, so SCRIPT LOAD also stores a library whose only function returns the source.

/** A node keeps the copies of this many scripts, those that were loaded last. */
const MAX_COPIES = 128;

/** An entry of FUNCTION LIST. */
export type Library = [field: unknown, name: unknown, ...rest: unknown[]];

export const isScriptCopy = ([, name]: Library): boolean => String(name).startsWith(PREFIX);

const quoted = ({ source }: Script) =>
  Buffer.from(source)
    .toString('latin1')
    .replace(/[^ -~]|["\\]/g, (byte) => `\\${String(byte.charCodeAt(0)).padStart(3, '0')}`);

/** A copy's description is the time at which it was loaded. One that release 0.2.0 stored has none. */
const loadedAt = (copy: Library) => Number((copy[5] as unknown[][])[0]?.[3]) || 0;

let lastLoadedAt = 0;
/** Each router trims once at a time, and the loads that end meanwhile share the next turn. */
const trims = new WeakMap<Router, { last: Promise<void>; hasBegun: boolean }>();

function trimSoon(router: Router): Promise<void> {
  const former = trims.get(router);
  if (former?.hasBegun === false) return former.last;
  const begin = (): Promise<void> => ((trim.hasBegun = true), deleteCopies(router, MAX_COPIES).catch(ignore));
  const trim = { last: Promise.resolve(former?.last).then(begin), hasBegun: false };
  trims.set(router, trim);
  return trim.last;
}

/** Stores the source on every node, in place of the oldest. Errors are ignored, since a full node refuses. */
export async function storeCopy(router: Router, script: Script): Promise<void> {
  const name = PREFIX + script.sha;
  lastLoadedAt = Math.max(lastLoadedAt + 1, Date.now() * 1000);
  const callback = `function() return "${quoted(script)}" end`;
  const options = `function_name='${name}', callback=${callback}, flags={'no-writes'}, description='${lastLoadedAt}'`;
  const code = `#!lua name=${name}\nredis.register_function{${options}}`;
  await Promise.allSettled(router.reachable.map((id) => router.askNode(id, ['function', 'load', 'replace', code])));
  await trimSoon(router);
}

/** Returns the source from the first node that has it. A node that hangs is waited for only `timeoutMs`. */
export function findCopy(router: Router, sha: string, timeoutMs: number): Promise<Buffer | void> {
  const asked = router.reachable.map((id) => router.askNode<Buffer>(id, ['fcall_ro', PREFIX + sha, '0'], 'bytes'));
  const found = Promise.any(asked).then(([source]) => source, ignore);
  return waitAtMost(timeoutMs, found);
}

/** Deletes all copies but the newest `kept`. */
export async function deleteCopies(router: Router, kept = 0): Promise<void> {
  const clear = async (id: string) => {
    const [copies] = await router.askNode<Library[]>(id, ['function', 'list', 'libraryname', `${PREFIX}*`]);
    const oldest = copies.sort((a, b) => loadedAt(b) - loadedAt(a)).slice(kept);
    await Promise.allSettled(oldest.map(([, name]) => router.askNode(id, ['function', 'delete', String(name)])));
  };
  await Promise.all(router.reachable.map(clear));
}
