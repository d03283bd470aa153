// When a server's users may be saved. A save of our own accord could leave it unable to start: CONFIG REWRITE copies the
// modules of its command line, and the users and modules of an `include`, into the main file. It can also store a `nopass`
// that beats a later `requirepass`. So the only save that Slotwise makes is one that the operator has made before it.
import type { SaveCommand, ServerAcl } from '../model/seal.ts';
import { notesOf } from '../model/server-notes.ts';

/** The save that the operator has made on this very process while our changes were in force, if there is one. */
export function saveToRepeat(acl: ServerAcl): SaveCommand | undefined {
  const { since } = notesOf(acl);
  // A process that started from a saved configuration has had the changes all along.
  const before = since.runId === acl.runId ? since.saves : 0;
  return acl.saves > 0 && acl.saves !== before ? acl.savedWith : undefined;
}

/** Whether the server's files may hold changes of ours that only the operator may correct, having been saved by an earlier process. */
export function needsOperatorToSave(acl: ServerAcl): boolean {
  const { since, sealedEarlier } = notesOf(acl);
  return (since.runId !== acl.runId || sealedEarlier) && !saveToRepeat(acl);
}
