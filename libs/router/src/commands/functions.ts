import { CHECKED_FUNCTION_PREFIX } from '@slotwise/protocol/wire';
import { LRUCache } from 'lru-cache';
import { clock } from '../clock.ts';
import type { Call } from '../connections/call.ts';
import type { ClientError } from '../errors.ts';
import { isCodeMissing } from '../routing/refusals.ts';
import type { Router } from '../routing/router.ts';
import type { Lookup } from './lookups.ts';
import { hasValidKeyCount } from './scripts.ts';

/** Any client may load a library again, with a guard or without, so a function is asked about again after this long. */
const KNOWN_FOR_MS = 1000;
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
  readonly #known = new LRUCache<string, { isChecked: boolean; at: number }>({ max: 10_000 });

  /** Returns the lookup that an FCALL needs. One by itself keeps to a checked form for as long as that runs. */
  neededLookup(router: Router, call: Call, slot: number, isInTransaction: boolean): Lookup | undefined {
    const name = nameIn(call);
    if (name === undefined) return undefined;
    const known = this.#known.get(name);
    // The function may not exist yet.
    if (known?.isChecked === false) call.onFailure(() => this.#known.delete(name));
    if (known && ((known.isChecked && !isInTransaction) || clock() - known.at < KNOWN_FOR_MS)) return undefined;
    const { id } = router.topology.ownerOf(slot);
    const note = (isFound: boolean) => this.#known.set(name, { isChecked: isFound, at: clock() });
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
    if (name === undefined || !this.#known.get(name)?.isChecked) return undefined;
    const { args } = call;
    args[0] = CHECKED_FUNCTION_PREFIX + name;
    args.push(rule);
    return () => {
      this.#known.delete(name);
      args[0] = name;
      args.pop();
      call.extras!.guardedArgs = undefined;
    };
  }

  forget(): void {
    this.#known.clear();
  }
}
