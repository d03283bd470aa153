import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { ANY_NODE, type Argument, type Call, type Script } from '../connections/call.ts';
import { ClientError } from '../errors.ts';
import type { Router } from '../routing/router.ts';
import { idOf, wordAt } from './arguments.ts';
import { unsupported } from './refused.ts';

const REMEMBERED_BYTES = 16 << 20;

const scriptOf = (source: Argument): Script => ({ sha: createHash('sha1').update(source).digest('hex'), source });

/** The sources behind digests, so that EVALSHA works on a node that has never seen the script. */
export class Scripts {
  readonly #defined = new Map<string, Script>();
  readonly #bySha = new Map<string, Script>();
  readonly #seen = new LRUCache<string, Script>({
    max: 10_000,
    maxSize: REMEMBERED_BYTES,
    sizeCalculation: ({ source }) => source.length + 1,
    dispose: ({ sha }) => this.#bySha.delete(sha),
  });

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
}

/** SCRIPT and FUNCTION. What changes a server goes to every node; the coordinator copies functions to later ones. */
export async function manageCode(router: Router, scripts: Scripts, call: Call): Promise<unknown> {
  const { args, binary } = call;
  const { name } = call.command;
  const action = `${name} ${wordAt(args, 0)}`;
  if (action === 'script debug') throw unsupported(action, 'it would stop a shared connection. Debug on a lone server');
  if (!/ (load|flush|exists|kill|delete|restore)$/.test(action))
    return router.askSlot(ANY_NODE, [name, ...args], binary);
  if (action === 'script load' && args.length === 2) scripts.remember(args[1]!);
  if (action === 'script flush') for (const lane of router.lanes.all) lane.forgetScripts();

  const outcomes = await Promise.allSettled(
    router.topology.map.nodes.map(({ id }) => router.askNode<unknown[]>(id, [name, ...args], binary)),
  );
  const replies = outcomes.flatMap((outcome) => (outcome.status === 'fulfilled' ? [outcome.value[0]] : []));
  const errors = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
  const error = errors.find((each) => !(each instanceof ClientError && each.code === 'node-gone'));
  if (replies.length === 0 || (error && !action.endsWith('kill'))) throw error ?? errors[0]!;
  if (action !== 'script exists') return replies[0];
  // A script exists if every node has it.
  return replies.reduce((least, reply) => least.map((flag, index) => (Number(flag) ? reply[index] : flag)));
}
