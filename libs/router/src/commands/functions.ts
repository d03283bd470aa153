import { CHECKED_FUNCTION_PREFIX } from '@slotwise/protocol/wire';
import { LRUCache } from 'lru-cache';
import type { Call } from '../connections/call.ts';
import type { ClientError } from '../errors.ts';
import { isCodeMissing } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';
import type { Lookup } from './lookups.ts';
import { hasValidKeyCount } from './scripts.ts';

/** Any client may load a library again with a guard, so a function without one is asked about again after this long. */
const NO_GUARD_MS = 1000;
const FUNCTION_NAME = /^\w{1,1000}$/;

/** The name of the function that an FCALL with keys would run. */
function nameIn(call: Call): string | undefined {
  if (!call.command.name.startsWith('fcall') || !hasValidKeyCount(call) || !(Number(call.args[1]) > 0))
    return undefined;
  return FUNCTION_NAME.exec(String(call.args[0]))?.[0].toLowerCase();
}

/**
 * Knows which functions have a checked form, which takes a `slotRule` as one more argument. A library that was loaded
 * without Slotwise has none, and would take the rule for an argument of its caller's.
 */
export class Functions {
  readonly #isChecked = new LRUCache<string, boolean>({ max: 10_000 });

  /** Returns the lookup that an FCALL needs. `isFresh` is for a call whose failure would go unnoticed here. */
  neededLookup(router: Router, call: Call, slot: number, isFresh: boolean): Lookup | undefined {
    const name = nameIn(call);
    if (name === undefined) return undefined;
    const isChecked = isFresh ? undefined : this.#isChecked.get(name);
    // The function may not exist yet.
    if (isChecked === false) call.onFailure(() => this.#isChecked.delete(name));
    if (isChecked !== undefined) return undefined;
    const { id } = router.topology.ownerOf(slot);
    const note = (isFound: boolean) => this.#isChecked.set(name, isFound, { ttl: isFound ? 0 : NO_GUARD_MS });
    const onError = (error: Error) => {
      const isMissing = isCodeMissing(error.message) || (error as ClientError).code === 'node-gone';
      if (!isMissing && !error.message.includes('write flag')) throw error;
      note(!isMissing);
    };
    const ask = () =>
      router.askNode(id, ['fcall_ro', CHECKED_FUNCTION_PREFIX + name, '0']).then(() => note(true), onError);
    return { id: `function ${name} ${id}`, ask };
  }

  /** Turns an FCALL into one of the checked form, if there is one. Returns a function that undoes it. */
  useCheckedForm(call: Call, rule: string): (() => void) | undefined {
    const name = nameIn(call);
    if (name === undefined || !this.#isChecked.get(name)) return undefined;
    const { args } = call;
    args[0] = CHECKED_FUNCTION_PREFIX + name;
    args.push(rule);
    return () => {
      this.#isChecked.delete(name);
      args[0] = name;
      args.pop();
      call.extras!.guardedArgs = undefined;
    };
  }

  forget(): void {
    this.#isChecked.clear();
  }
}
