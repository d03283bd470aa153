import type { Argument, Protocol } from '@slotwise/resp';
import type { CallContext } from '../call-context.ts';
import type { Engine } from '../engine.ts';
import type { PendingSubscriptions } from './pending-subscriptions.ts';
import type { ScanCursors } from './scan-cursors.ts';
import type { ServerInfo } from './server-info.ts';

/** What a client has said of itself, as CLIENT LIST shows it. */
export interface ClientState {
  readonly id: number;
  readonly address: string;
  readonly connectedAt: number;
  name: string;
  libraryName: string;
  libraryVersion: string;
  /** It is replaced as a whole, and only while no command is under way. */
  context: CallContext & { readonly protocol: Protocol };
  /** The id of the password that it signed in with, or undefined if it has not signed in. */
  credential: string | undefined;
  /** When it connected or was last reset. */
  signedOutAt: number;
}

/** The context of a client that has just connected, or has been reset. */
export const FIRST_CONTEXT: ClientState['context'] = { protocol: 2, db: 0 };

/** Returns an id for a password that is accepted, and undefined for a wrong one. */
export type Authenticate = (password: string) => Promise<string | undefined>;

/** What the sessions of one process share. */
export interface SharedState {
  readonly engine: Engine;
  readonly info: ServerInfo;
  readonly cursors: ScanCursors;
  readonly pendingSubscriptions: PendingSubscriptions;
  /** Absent where clients need no password. */
  readonly authenticate: Authenticate | undefined;
  clients(): ClientState[];
}

/** A command that a session answers itself. It returns its reply, or a promise of it. */
export type LocalCommand = (args: Argument[], client: ClientState, shared: SharedState) => unknown;
