import { createHash } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import { type Argument, idOf, wordAt } from '@slotwise/resp';
import type { Call, Script } from '../connections/call.ts';
import { guardScript, markErrors } from '../guard/guard.ts';
import type { Router } from '../routing/router.ts';
import type { Lookup } from './lookups.ts';
import { findCopy } from './script-copies.ts';

const REMEMBERED_BYTES = 16 << 20;
/** A script that was loaded without Slotwise has no copy, and is looked for again only after this long. */
const NO_COPY_MS = 5000;

const scriptOf = (source: Argument): Script => ({ sha: createHash('sha1').update(source).digest('hex'), source });

export const isBySha = ({ command }: Call): boolean => command.name.startsWith('evalsha');

/** Returns the script with its guard, or the script itself if it needs none. */
export function guardedVariant(script: Script): Script {
  if (script.guarded) return script.guarded;
  const source = guardScript(script.source);
  return (script.guarded = source ? scriptOf(source) : script);
}

/** Whether Redis will accept the call's count of keys. */
export const hasValidKeyCount = ({ args }: Call) => args.length >= 2 && !(Number(String(args[1])) > args.length - 2);

/**
 * Returns the variant that connections load with SCRIPT LOAD. It marks its errors, so that NOSCRIPT shows that it has not
 * run. That also gives it a digest of its own, which matters since Redis 8 may evict any script that first came by EVAL.
 */
export function preloadedVariant(script: Script): Script {
  if (script.preloaded) return script.preloaded;
  const source = markErrors(script.source);
  return (script.preloaded = scriptOf(guardedVariant(script) === script ? source : guardScript(source)!));
}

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
  readonly #withoutCopy = new LRUCache<string, true>({ max: 1000, ttl: NO_COPY_MS });

  constructor(private readonly timeoutMs: number) {}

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
   * `isFresh` is for a call whose failure would go unnoticed here.
   */
  neededLookup(router: Router, call: Call, isFresh: boolean): Lookup | undefined {
    if (!isBySha(call) || this.find(call.args[0])) return undefined;
    const sha = wordAt(call.args, 0);
    if (sha.length !== 40 || this.find(sha)) return undefined;
    if (!isFresh && this.#withoutCopy.has(sha)) {
      // After NOSCRIPT its caller loads the script, perhaps through another client.
      call.onFailure(() => this.#withoutCopy.delete(sha));
      return undefined;
    }
    const ask = async () => {
      await this.#fetch(router, sha);
      if (!isFresh && !this.find(sha)) this.#withoutCopy.set(sha, true);
    };
    return { id: `script ${sha} ${isFresh}`, ask };
  }

  /** Returns the digest that a script has on the nodes, which differs from the caller's if it has a guard. */
  async digestOnNodes(router: Router, given: Argument): Promise<Argument> {
    const sha = wordAt([given], 0);
    if (sha.length === 40 && !this.find(sha)) await this.#fetch(router, sha);
    const script = this.find(sha);
    return script ? guardedVariant(script).sha : given;
  }

  async #fetch(router: Router, sha: string): Promise<void> {
    const source = await findCopy(router, sha, this.timeoutMs);
    if (source) this.remember(source);
  }
}
