import { SLOT_COUNT } from '@slotwise/placement';
import { commandNamed } from '@slotwise/resp';
import { ANY_NODE, type Call, type Script } from '../connections/call.ts';
import { slotRule } from '../guard/slot-rule.ts';
import type { Router } from '../routing/router.ts';
import { Functions } from './functions.ts';
import type { Lookup } from './lookups.ts';
import { guardedVariant, isBySha, preloadedVariant, type Scripts } from './scripts.ts';

function useSource(call: Call, script: Script): void {
  call.command = commandNamed(call.command.name.replace('sha', ''));
  call.args[0] = guardedVariant(script).source;
}

/** Rewrites the calls of scripts and functions, so that they run under their guard and on a node that has never seen them. */
export class ScriptCalls {
  readonly functions = new Functions();

  constructor(
    private readonly router: Router,
    private readonly scripts: Scripts,
  ) {}

  /** Returns what must be asked of the nodes before the call can be prepared. */
  neededLookup(call: Call, slot: number, isInTransaction: boolean): Lookup | undefined {
    return call.command.name.startsWith('fcall')
      ? this.functions.neededLookup(this.router, call, slot, isInTransaction)
      : this.scripts.neededLookup(this.router, call, isInTransaction);
  }

  /** Prepares a call that is sent by itself. */
  prepare(call: Call): void {
    const script = this.scripts.of(call);
    if (!script) {
      const fallBack = this.functions.useCheckedForm(call, this.#rule(call.slot));
      if (fallBack) call.extras = { fallBack, guardedArgs: [call.args] };
      return;
    }
    const guardedArgs = this.#addRule(script, call, call.slot) ? [call.args] : undefined;
    const fallBack = isBySha(call) ? () => useSource(call, script) : undefined;
    call.extras = { script, guardedArgs, fallBack };
    call.args[0] = fallBack ? preloadedVariant(script).sha : guardedVariant(script).source;
  }

  /** A transaction cannot be retried in part, so its scripts go with their source. Returns whether it added a rule. */
  prepareInTransaction(call: Call, slot: number): boolean {
    if (call.command.name.startsWith('fcall'))
      return this.functions.useCheckedForm(call, this.#rule(slot)) !== undefined;
    const script = this.scripts.of(call);
    if (!script) return false;
    useSource(call, script);
    return this.#addRule(script, call, slot);
  }

  /** Gives a prepared call the rule of the newest map. */
  renewRules({ extras }: Call): void {
    for (const args of extras?.guardedArgs ?? [])
      args[args.length - 1] = this.#rule(Number(args[1]) > 0 ? this.router.routeOf(args[2]!) : ANY_NODE);
  }

  /** Appends the slot rule to the arguments if the script has a guard, and returns whether it has. */
  #addRule(script: Script, { args }: Call, slot: number): boolean {
    return guardedVariant(script) !== script && args.push(this.#rule(slot)) > 0;
  }

  #rule(slot: number): string {
    return slotRule(this.router, slot < SLOT_COUNT ? slot : undefined);
  }
}
