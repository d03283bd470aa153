import { setTimeout as sleep } from 'node:timers/promises';
import { SCRIPT_COPY_PREFIX as PREFIX } from '@slotwise/protocol/wire';
import type { Script } from '../connections/call.ts';
import { ignore } from '../errors.ts';
import type { Router } from '../routing/router.ts';

// Redis never returns a script's source, so its script cache cannot be copied to a new node. Function libraries are
// copied, replicated and saved, so SCRIPT LOAD also stores a library whose only function returns the source.

/** An entry of FUNCTION LIST. */
export type Library = [field: unknown, name: unknown, ...rest: unknown[]];

export const isScriptCopy = ([, name]: Library): boolean => String(name).startsWith(PREFIX);

const quoted = ({ source }: Script) =>
  Buffer.from(source)
    .toString('latin1')
    .replace(/[^ -~]|["\\]/g, (byte) => `\\${String(byte.charCodeAt(0)).padStart(3, '0')}`);

/** Stores the source on every node. Errors are ignored: a node refuses if it has the copy already, or is full. */
export async function storeCopy(router: Router, script: Script): Promise<void> {
  const name = PREFIX + script.sha;
  const callback = `function() return "${quoted(script)}" end`;
  const code = `#!lua name=${name}\nredis.register_function{function_name='${name}', callback=${callback}, flags={'no-writes'}}`;
  await Promise.allSettled(router.reachable.map((id) => router.askNode(id, ['function', 'load', code])));
}

/** Returns the source from the first node that has it. A node that hangs is waited for only `timeoutMs`. */
export function findCopy(router: Router, sha: string, timeoutMs: number): Promise<Buffer | void> {
  const asked = router.reachable.map((id) => router.askNode<Buffer>(id, ['fcall_ro', PREFIX + sha, '0'], 'bytes'));
  const found = Promise.any(asked).then(([source]) => source, ignore);
  return Promise.race([found, sleep(timeoutMs, undefined, { ref: false })]);
}

export async function deleteCopies(router: Router): Promise<void> {
  const clear = async (id: string) => {
    const [copies] = await router.askNode<Library[]>(id, ['function', 'list', 'libraryname', `${PREFIX}*`]);
    await Promise.allSettled(copies.map(([, name]) => router.askNode(id, ['function', 'delete', String(name)])));
  };
  await Promise.all(router.reachable.map(clear));
}
