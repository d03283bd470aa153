import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Argument, idOf, wordAt } from '@slotwise/resp';
import type { Call, Script } from '../connections/call.ts';
import { guardScript } from '../guard/guard.ts';
import type { Router } from '../routing/router.ts';
import type { Lookup } from './lookups.ts';
import { findCopy } from './script-copies.ts';

const REMEMBERED_BYTES = 16 << 20;

const scriptOf = (source: Argument): Script => ({ sha: createHash('sha1').update(source).digest('hex'), source });

export const isBySha = ({ command }: Call): boolean => command.name.startsWith('evalsha');

/** Returns the script with its guard, or the script itself if it needs none. */
export function guardedVariant(script: Script): Script {
  if (script.guarded) return script.guarded;
  const source = guardScript(script.source);
  return (script.guarded = source ? scriptOf(source) : script);
}

/** Whether Redis will accept the call's count of keys. */
const hasValidKeyCount = ({ args }: Call) => args.length >= 2 && !(Number(String(args[1])) > args.length - 2);

/**
 * Returns the variant that connections load with SCRIPT LOAD, which has a comment appended and so its own digest. Redis
 * 8 may evict any script that first came by EVAL, and a retry after NOSCRIPT would run after later calls.
 */
export const preloadedVariant = (script: Script): Script =>
  (script.preloaded ??= scriptOf(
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

  /**
   * Returns the lookup that an EVALSHA needs if its script is unknown here, since another client may have loaded it.
   */
  neededLookup(call: Call): Lookup | undefined {
    return isBySha(call) ? this.#lookupOf(wordAt(call.args, 0)) : undefined;
  }

  /** Returns the digest that a script has on the nodes, which differs from the caller's if it has a guard. */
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
