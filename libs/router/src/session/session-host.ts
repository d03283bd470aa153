import { clock } from '../clock.ts';
import type { Engine } from '../engine.ts';
import { type Authenticate, type ClientState, FIRST_CONTEXT } from './session-state.ts';
import { PendingSubscriptions } from './pending-subscriptions.ts';
import { createScanCursors, type ScanCursors } from './scan-cursors.ts';
import { ServerInfo } from './server-info.ts';
import { Session, type SessionOwner, type Transport } from './session.ts';

const DELAY_MS = 10;
/** Closed sessions count too. For them no session is closed that holds less than about this part of the limit. */
const SPARED_SHARE = 1000;

export interface SessionHostOptions {
  authenticate?: Authenticate;
  cursors?: ScanCursors;
  /** The most that all sessions may hold in requests and replies. Past it, the one that holds most is closed. */
  maxBufferedBytes?: number;
  /** Called whenever the last session has closed. */
  onEmpty?: () => void;
}

/** The sessions of one engine. */
export class SessionHost implements SessionOwner {
  readonly sessions = new Set<Session>();
  readonly pendingSubscriptions = new PendingSubscriptions();
  readonly info: ServerInfo;
  readonly cursors: ScanCursors;
  readonly authenticate: Authenticate | undefined;
  bufferedBytes = 0;
  /** How many sessions were closed for holding too much. */
  evictions = 0;
  #lastId = 0;
  readonly #delayed: (() => void)[] = [];

  constructor(
    readonly engine: Engine,
    private readonly options: SessionHostOptions,
  ) {
    this.info = new ServerInfo(engine.dispatcherFor(engine.context).router, () => this.sessions.size);
    this.cursors = options.cursors ?? createScanCursors();
    this.authenticate = options.authenticate;
    // Each subscriber listens for maps.
    engine.setMaxListeners(0);
  }

  open(transport: Transport, address: string): Session {
    const client: ClientState = {
      id: ++this.#lastId,
      address,
      connectedAt: clock(),
      signedOutAt: clock(),
      name: '',
      libraryName: '',
      libraryVersion: '',
      context: FIRST_CONTEXT,
      credential: this.authenticate ? undefined : 'none',
    };
    const session = new Session(this, client, transport);
    this.sessions.add(session);
    return session;
  }

  clients(): ClientState[] {
    return Array.from(this.sessions, ({ client }) => client);
  }

  addBufferedBytes(change: number): void {
    const limit = this.options.maxBufferedBytes ?? Infinity;
    this.bufferedBytes += change;
    while (change > 0 && this.bufferedBytes > limit && this.sessions.size > 0) {
      const largest = [...this.sessions].reduce((most, each) =>
        each.bufferedBytes > most.bufferedBytes ? each : most,
      );
      const { bufferedBytes, client } = largest;
      if (bufferedBytes <= limit / Math.max(SPARED_SHARE, this.sessions.size)) return;
      this.evictions++;
      this.engine.settings.logger.warn(
        { client: client.address, bufferedBytes },
        'closed the connection with the largest buffers',
      );
      largest.abort(`limit-exceeded: connections hold over ${limit} bytes in requests and replies, this one the most`);
    }
  }

  /** Calls back within DELAY_MS. One timer serves every session. */
  afterDelay(callback: () => void): void {
    if (this.#delayed.push(callback) > 1) return;
    setTimeout(() => this.#delayed.splice(0).forEach((each) => each()), DELAY_MS);
  }

  forget(session: Session): void {
    if (this.sessions.delete(session) && this.sessions.size === 0) this.options.onEmpty?.();
  }
}
