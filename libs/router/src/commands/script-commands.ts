import { type Argument, encodeString, Frame, itemsOf, wordAt } from '@slotwise/resp';
import { ANY_NODE, type Call } from '../connections/call.ts';
import { ClientError } from '../errors.ts';
import { guardLibrary, withoutGuard } from '../guard/guard.ts';
import type { Router } from '../routing/router.ts';
import { unsupported } from './unsupported.ts';
import { deleteCopies, isScriptCopy, type Library, storeCopy } from './script-copies.ts';
import { guardedVariant, type Scripts } from './scripts.ts';

/** The length of an entry of FUNCTION LIST without WITHCODE. */
const LIBRARY_FIELDS = 6;

/** Removes the guard from the code in an entry of FUNCTION LIST WITHCODE. */
function withGivenCode(library: unknown): unknown {
  const code = itemsOf<Frame | Argument>(library).at(-1)!;
  if (!(code instanceof Frame)) {
    const given = withoutGuard(Buffer.from(code));
    return itemsOf(library).with(-1, typeof code === 'string' ? String(given) : given);
  }
  const bytes = Buffer.from(code.encoded.slice(code.encoded.indexOf('\n') + 1, -2), 'latin1');
  return new Frame((library as Frame).encoded.slice(0, -code.encoded.length) + encodeString(withoutGuard(bytes)));
}

/** Answers SCRIPT and FUNCTION. A change goes to every node, and the coordinator copies functions to nodes that join. */
export async function answerScriptCommand(router: Router, scripts: Scripts, call: Call): Promise<unknown> {
  const { form } = call;
  let { args } = call;
  const { name } = call.command;
  const action = `${name} ${wordAt(args, 0)}`;
  if (action === 'script debug') throw unsupported(action, 'it would stop a shared connection. Debug on a lone server');
  if (!/ (load|flush|exists|kill|delete|restore)$/.test(action)) {
    const reply = await router.askSlot(ANY_NODE, [name, ...args], form);
    if (action !== 'function list') return reply;
    const libraries = itemsOf(reply).filter((library) => !isScriptCopy(itemsOf(library) as Library));
    return libraries.map((library) => (itemsOf(library).length > LIBRARY_FIELDS ? withGivenCode(library) : library));
  }
  if (action === 'function restore' && router.protocol)
    throw unsupported(action, 'the code in a dump cannot be checked. Use FUNCTION LOAD');
  const loaded = action === 'script load' && args.length === 2 ? scripts.remember(args[1]!) : undefined;
  if (loaded) args = [args[0]!, guardedVariant(loaded).source];
  if (action === 'function load') args = args.with(-1, guardLibrary(args.at(-1)!));
  if (action === 'script exists')
    args = [args[0]!, ...(await Promise.all(args.slice(1).map((sha) => scripts.digestOnNodes(sha))))];
  if (action === 'script flush') for (const connection of router.connections.all) connection.forgetScripts();

  // A node that misses a script gets it with its first EVALSHA, so one that is down is not waited for.
  const nodes = loaded ? router.reachable : router.topology.map.nodes.map(({ id }) => id);
  const outcomes = await Promise.allSettled(nodes.map((id) => router.askNode<unknown[]>(id, [name, ...args], form)));
  const replies = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value[0]] : []));
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
  const error = errors.find((each) => !(each instanceof ClientError && (loaded || each.code === 'node-gone')));
  if (replies.length === 0 || (error && !action.endsWith('kill'))) throw error ?? errors[0]!;
  if (loaded) await storeCopy(router, loaded);
  if (action === 'script flush') await deleteCopies(router);
  if (loaded) return form === 'bytes' ? Buffer.from(loaded.sha) : loaded.sha;
  if (action !== 'script exists') return replies[0];
  // A script exists if every node has it.
  return replies
    .map((reply) => itemsOf(reply))
    .reduce((least, reply) => least.map((flag, index) => (Number(flag) ? reply[index] : flag)));
}
