import { acceptableFailures } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useState } from 'react';
import { cache } from '../api/cache.ts';
import { acceptingVerb, checksOf, Refusal } from './checked-change.tsx';
import { Confirm } from './confirm.tsx';
import { Button, Field } from './form.tsx';
import { Failure } from './states.tsx';

interface ConfirmedActionProps {
  verb: string;
  /** The words of the button that opens the dialog, if not the verb. */
  label?: string;
  className?: string;
  /** The text that must be typed first, if the action gives up data. */
  phrase?: string;
  /** The dialog's own fields have yet to be filled in. */
  incomplete?: boolean;
  /** Carries out the action, and may give a message about the result. It gets the failed checks that are accepted. */
  run: (accept: string[]) => Promise<string | void>;
  /** Is called after a refusal, so that the dialog can ask one more question. */
  onRefused?: (error: Error) => void;
  onClose?: () => void;
  children: ReactNode;
}

/** A button for a change that is not a migration. It asks for confirmation, since there is no plan to preview. */
export function ConfirmedAction({ verb, label, phrase, run, onRefused, ...props }: ConfirmedActionProps) {
  const [typed, setTyped] = useState<string>();
  const doing = useMutation({ mutationFn: run, onSuccess: () => void cache.invalidateQueries(), onError: onRefused });
  // Checks that were accepted before stay accepted while the coordinator asks further questions.
  const accept = [...(doing.variables ?? []), ...acceptableFailures({ checks: checksOf(doing.error) })];
  const open = () => {
    doing.reset();
    setTyped('');
  };
  const close = () => {
    // Clear an error that the dialog has shown. One that arrives after it closes is shown beneath the button.
    if (doing.isError) doing.reset();
    setTyped(undefined);
    props.onClose?.();
  };
  return (
    <div className="action">
      <Button className={props.className} aria-label={label && `${verb}…`} inactive={doing.isPending} onClick={open}>
        {label ?? verb}…
      </Button>
      <p className="hint" role="status">
        {doing.data || null}
      </p>
      {typed === undefined ? (
        <Failure error={doing.error} />
      ) : (
        <Confirm
          title={`${verb}?`}
          verb={acceptingVerb(verb, accept)}
          danger={phrase !== undefined}
          confirmDisabled={doing.isPending || props.incomplete || (phrase !== undefined && typed.trim() !== phrase)}
          onConfirm={() => doing.mutateAsync(accept)}
          onClose={close}
        >
          <Refusal error={doing.error} />
          {props.children}
          {phrase && <Field label={`Type ${phrase} to confirm`} onChange={({ target }) => setTyped(target.value)} />}
        </Confirm>
      )}
    </div>
  );
}
