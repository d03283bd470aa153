import { ANY_NODE } from '../connections/call.ts';
import { isKnown } from '../connections/command.ts';
import { ClientError } from '../errors.ts';
import type { Router } from '../routing/router.ts';
import type { KeySpec } from './keys.ts';
import { isAlwaysRefused, unsupported } from './refused.ts';

type Description = [name: string, arity: unknown, flags: string[], first: unknown, last: unknown, step: unknown] | null;

/** Commands that ioredis has no entry for, such as those of modules. A node is asked where their keys are. */
export class ModuleCommands {
  readonly specs = new Map<string, KeySpec>();

  constructor(private readonly router: Router) {}

  isNew(name: string): boolean {
    return !isKnown(name) && !isAlwaysRefused(name) && !this.specs.has(name);
  }

  /** Later calls are held until `then` has sent its own, so that none overtakes it. */
  learn(names: string[], then: () => void, fail: (error: Error) => void): Promise<void> {
    const resume = this.router.pause();
    return this.router
      .askSlot<Description[]>(ANY_NODE, ['command', 'info', ...names])
      .then((descriptions) => names.forEach((name, index) => this.specs.set(name, specOf(name, descriptions[index]))))
      .then(
        () => resume(then),
        (error: Error) => resume(() => fail(error)),
      );
  }
}

function specOf(name: string, description: Description | undefined): KeySpec {
  if (!description) throw new ClientError('unsupported-command', `ERR unknown command '${name.slice(0, 128)}'`);
  const [, , flags, first, last, step] = description;
  if (Number(first) < 1 || flags.includes('movablekeys') || flags.includes('blocking')) {
    throw unsupported(
      name,
      'it blocks, or its keys have no fixed places. Call it from a script that declares the keys',
    );
  }
  return { first: Number(first), last: Number(last), step: Math.max(1, Number(step)) };
}
