import { acceptableFailures, type Check, SlotwiseError } from '@slotwise/protocol';
import type { ReactNode } from 'react';
import { Confirm } from './confirm.tsx';
import { Failure, Notice } from './states.tsx';

/** The checks for which a request was refused, if that is why. */
export const checksOf = (error: Error | null): Check[] | undefined =>
  error instanceof SlotwiseError ? error.checks : undefined;

export function Concerns({ checks }: { checks: Check[] }) {
  return checks.map(({ verdict, message }) => (
    <Notice key={message} tone={verdict === 'fail' ? 'bad' : 'warn'}>
      {message}
    </Notice>
  ));
}

/** A refusal, as one notice for each check if checks were the cause. */
export function Refusal({ error }: { error: Error | null }) {
  const checks = checksOf(error);
  return checks ? <Concerns checks={checks} /> : <Failure error={error} />;
}

export const acceptingVerb = (verb: string, accept: string[]): string =>
  accept.length > 0 ? `Accept the risk and ${verb.toLowerCase()}` : verb;

interface CheckedConfirmProps {
  title: string;
  verb: string;
  checks: Check[];
  /** Makes the change, with the failed checks accepted. */
  onConfirm: (accept: string[]) => void;
  onClose: () => void;
  children?: ReactNode;
}

/** Asks before a change, and shows what its checks have found. */
export function CheckedConfirm({ verb, checks, onConfirm, children, ...props }: CheckedConfirmProps) {
  const accept = acceptableFailures({ checks });
  return (
    <Confirm
      {...props}
      verb={acceptingVerb(verb, accept)}
      danger={accept.length > 0}
      onConfirm={() => onConfirm(accept)}
    >
      {children}
      <Concerns checks={checks} />
      {accept.length > 0 && <p className="muted">The audit log records that you accepted this.</p>}
    </Confirm>
  );
}
