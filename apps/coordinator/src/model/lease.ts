// The port through which coordinators that share a database agree on which of them leads.
import { type Migration, SlotwiseError } from '@slotwise/protocol';

/** One run of a coordinator's process. Its `id` is random. */
export interface Member {
  id: string;
  /** Where the others reach it. */
  url: string;
  adminTokenHash: string;
}

/** Names one coordinator's time as the leader. A restored database can give a number out twice, but to another holder. */
export interface TermId {
  number: number;
  holder: string;
}

/** What the database said of the coordinators at one moment. */
export interface Roster {
  /** The latest term. Its holder leads for as long as it is among the members. */
  term: TermId;
  /** Those whose lease has not run out, by the database's clock. */
  members: Member[];
  /** Changes with every write of a leader. */
  writes: number;
  /** The latest progress of each running migration, as the leader reported it. */
  progress: Migration[];
  /** The leader has reported that it reaches no Redis server. */
  isLeaderCutOff: boolean;
}

/** What a leader tells the others with each renewal of its lease. */
export interface LeaderReport {
  progress: Migration[];
  isCutOff: boolean;
}

export interface LeaseStore {
  /** False for a database that one process has to itself. Its lease needs no renewing. */
  readonly isShared: boolean;
  /** Renews a member's lease. It keeps no lock in between two statements, so a paused process blocks nobody. */
  renew(member: Member, report?: LeaderReport): Promise<Roster>;
  /**
   * Begins a term, in which this process writes from then on. Gives false if `previous` is no longer the latest, or is held
   * by another member that has its lease and is not cut off.
   */
  take(previous: TermId, next: TermId): Promise<boolean>;
  /** Whether a query that began after this call finds the term to be the latest, and all of its writes still there. */
  confirm(term: TermId): Promise<boolean>;
  /** Ends a member's lease at once. */
  resign(member: Member): Promise<void>;
}

/** The work was refused because this coordinator does not lead, or no longer leads in the term that the work began in. */
export class NotLeaderError extends SlotwiseError {
  constructor(why = 'Another coordinator has taken the lead.') {
    super('coordinator-unreachable', `This coordinator does not lead now. ${why}`);
  }
}
