import { SLOT_COUNT } from '@slotwise/placement';
import type { Argument } from '@slotwise/resp';
import { type Call, MANY_SLOTS } from '../connections/call.ts';
import type { Router } from '../routing/router.ts';
import { crossSlotError, isOneSlot, TRANSACTION } from './keys.ts';
import { isMessage, slotOfMessage } from './keyspace-events.ts';
import type { ScriptCalls } from './script-calls.ts';
import { canSplit, split, SPLITTABLE } from './split-by-node.ts';
import { routesOf, splitTransaction } from './split-transaction.ts';
import { checkSupported } from './unsupported.ts';

/** What `relocate` needs of the dispatcher. */
interface Relocator {
  readonly router: Router;
  readonly scriptCalls: ScriptCalls;
  readonly isWhole: boolean;
  prefixedKeys(call: Call): Argument[];
}

/**
 * Works out a call's slots again after the key mapping has changed, a trial has ended or the cluster has been split.
 * Returns the call to send, and throws if it would now be refused.
 */
export function relocate(dispatcher: Relocator, call: Call): Call {
  if (call.slot >= SLOT_COUNT && call.slot !== MANY_SLOTS) return call;
  const { router } = dispatcher;
  const { command, args, extras } = call;
  if (isMessage(call)) return Object.assign(call, { slot: slotOfMessage(router.topology, args[0]!, args[1]!) });
  const commands = extras?.prelude?.slice(1) ?? [call];
  for (const each of commands)
    if (each.command.name.startsWith('sort')) checkSupported(each.command.name, each.args, dispatcher.isWhole);
  const slotsOfEach = commands.map((each) => dispatcher.prefixedKeys(each).map((key) => router.routeOf(key)));
  const slots = slotsOfEach.flat();
  dispatcher.scriptCalls.renewRules(call);
  if (call.slot !== MANY_SLOTS && isOneSlot(slots)) call.slot = slots[0] ?? call.slot;
  else if (extras?.prelude) {
    if (!router.scheduler.settings.splitTransactions) throw crossSlotError(TRANSACTION, slots);
    splitTransaction(call, routesOf(commands, slotsOfEach));
  } else if (call.slot === MANY_SLOTS)
    extras!.multiSlot!.slots.forEach((_, place, own) => (own[place] = slots[place]!));
  else if (!SPLITTABLE.has(command.name)) throw crossSlotError(command.name.toUpperCase(), slots);
  else if (canSplit(call)) return split(call, slots);
  return call;
}
