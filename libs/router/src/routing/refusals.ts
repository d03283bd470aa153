import type { Call } from '../connections/call.ts';

/**
 * `denied`: the user may not run the command, which is how a retired user is answered. `demoted`: the node has become
 * a replica. Either way the command has not run.
 */
export type Refusal = 'denied' | 'demoted';

const RUNS_A_SCRIPT = /^(eval|fcall)/;
const EXEC_REFUSED = /^EXECABORT .*because of: (.*)/s;
const SCRIPT_DENIED = /^NOPERM .* permissions to run the '(eval|evalsha|fcall)(_ro)?' command( or its subcommand)?$/;

/** Only the first word of an error is the same on every server version, so the rest is matched as little as can be. */
export function refusalOf({ command }: Call, { message }: Error): Refusal | undefined {
  // An EXECABORT for "previous errors" means that EXEC itself was allowed, so the user has not been retired.
  const text = command.name === 'exec' ? (EXEC_REFUSED.exec(message)?.[1] ?? '') : message;
  // A script can fail with any text after it has written. Only a denial of the call itself shows that it never began.
  if (RUNS_A_SCRIPT.test(command.name)) return SCRIPT_DENIED.test(text) ? 'denied' : undefined;
  if (text.startsWith('NOPERM')) return 'denied';
  return isDemotion(text) ? 'demoted' : undefined;
}

export const isDemotion = (message: string): boolean => /^(READONLY|MASTERDOWN) /.test(message);

/** Whether a failed sign-in means that the map or the password is out of date, and not that the node is down. */
export const isStaleSignIn = ({ message }: Error): boolean => /^(WRONGPASS|NOPERM) /.test(message);
