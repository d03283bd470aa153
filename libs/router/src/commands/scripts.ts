import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Argument, encodeString, Frame, idOf, itemsOf, wordAt } from '@slotwise/resp';
import { ANY_NODE, type Call, type Script } from '../connections/call.ts';
import { ClientError } from '../errors.ts';
import { guardLibrary, guardScript, withoutGuard } from '../guard/guard.ts';
import type { Router } from '../routing/router.ts';
import type { Lookup } from './lookups.ts';
import { unsupported } from './refused.ts';
import { deleteCopies, findCopy, isScriptCopy, type Library, storeCopy } from './script-copies.ts';

const REMEMBERED_BYTES = 16 << 20;

/** The names and values in an entry of FUNCTION LIST that has no code. */
const LIBRARY_FIELDS = 6;

const scriptOf = (source: Argument): Script => ({ sha: createHash('sha1').update(source).digest('hex'), source });

export const isBySha = ({ command }: Call): boolean => command.name.startsWith('evalsha');

export function guardedVariant(script: Script): Script {
  if (script.guarded) return script.guarded;
  const source = guardScript(script.source);
  return (script.guarded = source ? scriptOf(source) : script);
}

/** Whether the count of keys is one that Redis takes. If not, the script does not run. */
const hasValidKeyCount = ({ args }: Call) => args.length >= 2 && !(Number(String(args[1])) > args.length - 2);

/**
 * Redis 8 evicts a script that first came by EVAL, even after a SCRIPT LOAD of it, and the retry after NOSCRIPT would
 * run after later calls. So connections load a variant that ends in a comment, which nobody sends by EVAL.
 */
export const pinnedVariant = (script: Script): Script =>
  (script.pinned ??= scriptOf(
    Buffer.concat([Buffer.from(guardedVariant(script).source), Buffer.from(' -- slotwise')]),
  ));

/** Remembers the source of each script, so that EVALSHA works on a node that has never seen the script. */
export class Scripts {
  readonly #defined = new Map<string, Script>();
  readonly #bySha = new Map<string, Script>();
  readonly #seen = new LRUCache<string, Script>({
    max: 10_000,
    maxSize: REMEMBERED_BYTES,
    sizeCalculation: ({ source }) => source.length + 1,
    dispose: ({ sha }) => this.#bySha.delete(sha),
  });
  /** Digests of which no node had a copy, and the version of the map at the time. */
  readonly #absent = new LRUCache<string, number>({ max: 1000 });

  constructor(
    private readonly router: Router,
    private readonly timeoutMs: number,
  ) {}

  /** Keeps a script for the life of the client. */
  define(source: string): Script {
    const script = scriptOf(source);
    this.#defined.set(script.sha, script);
    return script;
  }

  remember(source: Argument): Script {
    const id = idOf(source);
    let script = this.#seen.get(id);
    if (script) return script;
    this.#seen.set(id, (script = scriptOf(source)));
    if (this.#seen.has(id)) this.#bySha.set(script.sha, script);
    return script;
  }

  find(sha: Argument | undefined): Script | undefined {
    return this.#defined.get(sha as string) ?? this.#bySha.get(String(sha).toLowerCase());
  }

  /** The script that a call would run, if it is an EVAL, or an EVALSHA of a script that is known here. */
  of(call: Call): Script | undefined {
    if (!call.command.name.startsWith('eval') || !hasValidKeyCount(call)) return undefined;
    return isBySha(call) ? this.find(call.args[0]) : this.remember(call.args[0]!);
  }

  /** What to ask before an EVALSHA of a script that another client may have loaded. */
  neededLookup(call: Call): Lookup | undefined {
    return isBySha(call) ? this.#lookupOf(wordAt(call.args, 0)) : undefined;
  }

  /** The digest by which the nodes know a script. */
  async digestOnNodes(sha: Argument): Promise<Argument> {
    await this.#lookupOf(wordAt([sha], 0))?.ask();
    const script = this.find(sha);
    return script ? guardedVariant(script).sha : sha;
  }

  #lookupOf(sha: string): Lookup | undefined {
    if (this.find(sha)) return undefined;
    if (sha.length !== 40 || this.#absent.get(sha) === this.router.topology.map.version) return undefined;
    const ask = async () => {
      const source = await findCopy(this.router, sha, this.timeoutMs);
      if (source) this.remember(source);
      if (!this.find(sha)) this.#absent.set(sha, this.router.topology.map.version);
    };
    return { id: `script ${sha}`, ask };
  }
}

/** An entry of FUNCTION LIST WITHCODE, which ends in the code, with that code as it was given. */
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
