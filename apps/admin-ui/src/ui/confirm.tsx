import { type ReactNode, useEffect, useId, useRef } from 'react';
import { Button } from './form.tsx';

interface ConfirmProps {
  title: string;
  /** The confirming button's words, which name the act. */
  verb: string;
  danger?: boolean;
  /** Keeps the confirming button from working, as until a name has been typed. */
  confirmDisabled?: boolean;
  /** If it returns a promise, the dialog stays open until that succeeds, so that a refusal loses nothing typed. */
  onConfirm: () => Promise<unknown> | void;
  onClose: () => void;
  children: ReactNode;
}

/** A modal question, open for as long as it is mounted. The focus starts on Cancel. */
export function Confirm({ title, verb, danger, confirmDisabled, onConfirm, onClose, children }: ConfirmProps) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useEffect(() => dialog.current?.showModal(), []);
  const close = () => dialog.current?.close();
  const confirm = () => {
    const outcome = onConfirm();
    // The caller shows the error if the promise rejects.
    if (outcome) void outcome.then(close, () => {});
    else close();
  };
  return (
    <dialog ref={dialog} role="alertdialog" aria-labelledby={id} aria-describedby={`${id}-text`} onClose={onClose}>
      <h2 id={id}>{title}</h2>
      <div id={`${id}-text`} className="stack">
        {children}
      </div>
      <div className="row end">
        <Button onClick={close}>Cancel</Button>
        <Button className={danger ? 'danger' : 'primary'} inactive={confirmDisabled} onClick={confirm}>
          {verb}
        </Button>
      </div>
    </dialog>
  );
}
