import { CHECKED_FUNCTION_PREFIX, withoutGuard } from '@slotwise/protocol/wire';
import { type Argument, encodeValue, Frame, itemsOf, wordAt } from '@slotwise/resp';
import { ANY_NODE, type Call } from '../connections/call.ts';
import { ClientError } from '../errors.ts';
import { guardLibrary } from '../guard/guard.ts';
import type { Dispatcher } from './dispatcher.ts';
import { unsupported } from './unsupported.ts';
import { deleteCopies, isScriptCopy, type Library, storeCopy } from './script-copies.ts';
import { guardedVariant } from './scripts.ts';

/** The places in an entry of FUNCTION LIST. It has its code only after WITHCODE. */
const [FUNCTIONS_AT, CODE_AT] = [5, 7];

const isGivenFunction = (entry: unknown) => !String(itemsOf(entry)[1]).startsWith(CHECKED_FUNCTION_PREFIX);

function givenCode(code: Frame | Argument): Argument {
  if (typeof code === 'string') return withoutGuard(code);
  return Buffer.from(withoutGuard((code instanceof Frame ? code.toBuffer() : code).toString('latin1')), 'latin1');
}

/** Removes the guard and the functions that it has added from an entry of FUNCTION LIST. */
function asGiven(library: unknown): unknown {
  const fields = [...itemsOf(library)];
  fields[FUNCTIONS_AT] = itemsOf(fields[FUNCTIONS_AT]).filter(isGivenFunction);
  if (fields.length > CODE_AT) fields[CODE_AT] = givenCode(fields[CODE_AT] as Frame | Argument);
  if (!(library instanceof Frame)) return fields;
  // The first line says whether the entry is a list or a map.
  const head = library.encoded.slice(0, library.encoded.indexOf('\n') + 1);
  return new Frame(head + fields.map((field) => encodeValue(field, 2)).join(''));
}

/** Answers SCRIPT and FUNCTION. A change goes to every node, and the coordinator copies functions to nodes that join. */
export async function answerScriptCommand(dispatcher: Dispatcher, call: Call): Promise<unknown> {
  const { router, scripts } = dispatcher;
  const { form } = call;
  let { args } = call;
  const { name } = call.command;
  const action = `${name} ${wordAt(args, 0)}`;
  if (action === 'script debug') throw unsupported(action, 'it would stop a shared connection. Debug on a lone server');
  if (!/ (load|flush|exists|kill|delete|restore)$/.test(action)) {
    const reply = await router.askSlot(ANY_NODE, [name, ...args], form);
    if (action !== 'function list') return reply;
    const libraries = itemsOf(reply).filter((library) => !isScriptCopy(itemsOf(library) as Library));
    return libraries.map(asGiven);
  }
  if (action === 'function restore' && router.context.protocol)
    throw unsupported(action, 'the code in a dump cannot be checked. Use FUNCTION LOAD');
  const loaded = action === 'script load' && args.length === 2 ? scripts.remember(args[1]!) : undefined;
  if (loaded) args = [args[0]!, guardedVariant(loaded).source];
  if (action === 'function load') args = args.with(-1, guardLibrary(args.at(-1)!));
  if (action === 'script exists')
    args = [args[0]!, ...(await Promise.all(args.slice(1).map((sha) => scripts.digestOnNodes(router, sha))))];
  if (action === 'script flush') for (const connection of router.connections.all) connection.forgetScripts();

  // A node that misses a script gets it with its first EVALSHA, so one that is down is not waited for.
  const nodes = loaded ? router.reachable : router.topology.map.nodes.map(({ id }) => id);
  const outcomes = await Promise.allSettled(nodes.map((id) => router.askNode<unknown[]>(id, [name, ...args], form)));
  const replies = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value[0]] : []));
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
  const error = errors.find((each) => !(each instanceof ClientError && (loaded || each.code === 'node-gone')));
  if (name === 'function') dispatcher.scriptCalls.functions.forget();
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
