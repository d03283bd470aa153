import { commandNamed } from '@slotwise/resp';
import { ANY_NODE, Call, SOLE_OWNER } from '../connections/call.ts';
import { ClientError } from '../errors.ts';
import type { ObserverConnection } from '../routing/observer-connection.ts';
import type { Router } from '../routing/router.ts';
import { guardedVariant } from './scripts.ts';

/** How each server version says that the user may not run a command of the script, or touch one of its keys. */
const DENIED_IN_SCRIPT = /The user executing the script|ACL failure in script|^NOPERM .*permissions? to/i;

export const isKeylessScript = ({ command, args }: Call): boolean =>
  command.plain !== true && /^(eval|fcall)/.test(command.name) && String(args[1]) === '0';

export const undeclaredKeysError = (what: string) =>
  new ClientError(
    'unsupported-command',
    `A script that declares no key ${what} on a cluster of several nodes, since only its keys tell which node to use. Pass each key in KEYS, or keep the database whole.`,
  );

/**
 * Runs scripts and functions that declare no key. While one node has all of the database, they may touch any key there.
 * Otherwise they run as the observer user, so that Redis itself stops one that touches a key.
 */
export class KeylessScripts {
  constructor(
    private readonly router: Router,
    private readonly observer: ObserverConnection,
    /** Settles a call with the outcome of a promise, and keeps `quit` waiting until then. */
    private readonly settle: (call: Call, answer: Promise<unknown>) => void,
  ) {}

  /** Sends a script without keys, or a transaction that contains one. */
  send(call: Call): void {
    const hasKeys = call.slot !== ANY_NODE;
    call.slot = SOLE_OWNER;
    (call.extras ??= {}).onSeveralOwners = () => {
      if (hasKeys) call.fail(undeclaredKeysError('cannot share a transaction with keys'));
      else this.settle(call, this.#runAsObserver(call));
    };
    this.router.send(call);
  }

  async #runAsObserver({ command, args, form, extras: { script, prelude } = {} }: Call): Promise<unknown> {
    const observer = await this.observer.open();
    const [name, words] = script
      ? [command.name.replace('sha', ''), args.with(0, guardedVariant(script).source)]
      : [command.name, args];
    return new Promise((resolve, reject) => {
      const explain = (error: Error) =>
        reject(DENIED_IN_SCRIPT.test(error.message) ? undeclaredKeysError('cannot touch keys') : error);
      const call = new Call(commandNamed(name), words, form, resolve, explain);
      call.extras = { prelude };
      observer.send(call);
    });
  }
}
