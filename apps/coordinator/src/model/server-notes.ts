// What Slotwise has done to a server's own users is noted on that server, as the key patterns of a user that is switched
// off and may run nothing. ACL SAVE, ACL LOAD, CONFIG REWRITE and a restart then treat the notes as they treat the changes.
import type { ServerAcl } from './seal.ts';
import { COORDINATOR_USER, NOTES_USER } from './user-names.ts';

export interface ServerNotes {
  /** The process on which the first change was made, and how often it had saved its users by then. */
  since: { runId: string; saves: number };
  /** It was sealed before there were notes, so an earlier save may hold the seal. */
  sealedEarlier: boolean;
  /** The users that lost PSYNC. */
  lostPsync: string[];
  /** Those among them that were given SYNC in its place. */
  gotSync: string[];
  /** Those among them whose open links are yet to be ended. */
  stillLinked: string[];
}

const USER_LISTS = ['lostPsync', 'gotSync', 'stillLinked'] as const;

export const hasNotes = ({ users }: ServerAcl): boolean => users.some(({ name }) => name === NOTES_USER);

export const hasSeal = ({ users }: ServerAcl): boolean => users.some(({ name }) => name === COORDINATOR_USER);

/** A server's notes or, if it has none, those with which it would begin now. */
export function notesOf(acl: ServerAcl): ServerNotes {
  const patterns = acl.users.find(({ name }) => name === NOTES_USER)?.keys;
  const valuesOf = (field: keyof ServerNotes) =>
    (patterns ?? []).filter((each) => each.startsWith(`~${field}:`)).map((each) => each.slice(field.length + 2));
  const usersIn = (list: keyof ServerNotes) => valuesOf(list).map((hex) => Buffer.from(hex, 'hex').toString());
  const [runId = acl.runId, saves = acl.saves] = valuesOf('since')[0]?.split(':') ?? [];
  return {
    since: { runId, saves: Number(saves) },
    sealedEarlier: patterns ? valuesOf('sealedEarlier').length > 0 : hasSeal(acl),
    lostPsync: usersIn('lostPsync'),
    gotSync: usersIn('gotSync'),
    stillLinked: usersIn('stillLinked'),
  };
}

/** The arguments of the ACL SETUSER that stores the notes. Names are in hex, which any saved configuration can hold. */
export const notesRules = (notes: ServerNotes): string[] => [
  ...[NOTES_USER, 'resetkeys', `~since:${notes.since.runId}:${notes.since.saves}`],
  ...(notes.sealedEarlier ? ['~sealedEarlier:yes'] : []),
  ...USER_LISTS.flatMap((list) =>
    [...new Set(notes[list])].map((name) => `~${list}:${Buffer.from(name).toString('hex')}`),
  ),
];
