import { CHECKED_FUNCTION_PREFIX } from '@slotwise/protocol/wire';
import type { Call } from '../connections/call.ts';
import { OWN_ERROR_MARK } from '../guard/guard-lua.ts';

/**
 * `denied`: the user may not run the command, which is how a retired user is answered. `demoted`: the node has become
 * a replica. Either way the command has not run.
 */
export type Refusal = 'denied' | 'demoted';

const EXEC_REFUSED = /^EXECABORT .*because of: (.*)/s;
const SCRIPT_DENIED = /^NOPERM .* permissions to run the '(eval|evalsha|fcall)(_ro)?' command( or its subcommand)?$/;
const CODE_MISSING = /^(NOSCRIPT No matching script\.( Please use \S+)?|ERR Function not found)$/;

/** Whether the text of the call's error may have been made up by the application's code. */
export const runsScript = ({ command, extras }: Call): boolean =>
  !extras?.attached && /^(eval|fcall)/.test(command.name);

/** Only the first word of an error is the same on every server version, so the rest is matched as little as can be. */
export function refusalOf(call: Call, { message }: Error): Refusal | undefined {
  // An EXECABORT for "previous errors" means that EXEC itself was allowed, so the user has not been retired.
  const text = call.command.name === 'exec' ? (EXEC_REFUSED.exec(message)?.[1] ?? '') : message;
  // A script can fail with any text after it has written. Only a denial of the call itself shows that it never began.
  if (runsScript(call)) return SCRIPT_DENIED.test(text) ? 'denied' : undefined;
  if (text.startsWith('NOPERM')) return 'denied';
  return isDemotion(text) ? 'demoted' : undefined;
}

export const isDemotion = (message: string): boolean => /^(READONLY|MASTERDOWN) /.test(message);

/** Whether a script or a function did not run because the node lacks it. The same words from its code have a mark. */
export const isCodeMissing = (message: string): boolean => CODE_MISSING.test(message);

/** Returns the error of a script or a function as a lone server would have worded it. */
export function withoutGuardTraces(message: string, { extras: { script } = {} }: Call): string {
  for (const variant of [script?.preloaded, script?.guarded])
    if (variant) message = message.replaceAll(variant.sha, script!.sha);
  return message.replace(OWN_ERROR_MARK, '').replace(CHECKED_FUNCTION_PREFIX, '');
}

/** Whether a failed sign-in means that the map or the password is out of date, and not that the node is down. */
export const isStaleSignIn = ({ message }: Error): boolean => /^(WRONGPASS|NOPERM) /.test(message);
