import { hasKeyFinder, isKnown, type KeySpec } from '@slotwise/resp';
import { ANY_NODE } from '../connections/call.ts';
import { ClientError } from '../errors.ts';
import type { Router } from '../routing/router.ts';
import type { Lookup } from './lookups.ts';
import { isAlwaysUnsupported, unsupported } from './unsupported.ts';

type Description = [name: string, arity: unknown, flags: string[], first: unknown, last: unknown, step: unknown] | null;

/** Finds the keys of commands that ioredis does not know, such as those of modules, by asking for COMMAND INFO. */
export class ModuleCommands {
  readonly specs = new Map<string, KeySpec | undefined>();

  constructor(private readonly router: Router) {}

  /** Returns the lookup that must run before this command can be routed, if there is one. */
  neededLookup(name: string): Lookup | undefined {
    if (isKnown(name) || isAlwaysUnsupported(name) || this.specs.has(name)) return undefined;
    const ask = async () => {
      const [description] = await this.router.askSlot<Description[]>(ANY_NODE, ['command', 'info', name]);
      this.specs.set(name, specOf(name, description));
    };
    return { id: `command ${name}`, ask };
  }
}

function specOf(name: string, description: Description | undefined): KeySpec | undefined {
  if (!description) throw new ClientError('unsupported-command', `ERR unknown command '${name.slice(0, 128)}'`);
  const [, , flags, first, last, step] = description;
  if (hasKeyFinder(name)) return undefined;
  if (Number(first) < 1 || flags.includes('movablekeys') || flags.includes('blocking')) {
    throw unsupported(
      name,
      'it blocks, or its keys have no fixed places. Call it from a script that declares the keys',
    );
  }
  return { first: Number(first), last: Number(last), step: Math.max(1, Number(step)) };
}
