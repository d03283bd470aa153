import { SlotwiseError } from '@slotwise/protocol';
import { PostgresDialect, sql } from 'kysely';
import pg from 'pg';
import { type News, UnknownOutcomeError } from '../model/store.ts';
import { DamagedDocumentError, type Driver, queriesOn } from './driver.ts';
import { clientConfig, ConnectionError, createPool } from './postgres-pool.ts';

const QUERY_TIMEOUT_MS = 5000;
const LEASE_QUERY_TIMEOUT_MS = 2000;
const LISTEN_RETRY_MS = 1000;
const CHANNEL = 'slotwise';
/** The id of the advisory lock for schema upgrades. Any number will do that no other program locks. */
const SCHEMA_LOCK = 0x736c6f74;
const TABLE_EXISTS = '42P07';

const notify = (news: News) => `NOTIFY ${CHANNEL}, '${news}'`;

/** The address without its user, password and parameters. */
function labelOf(url: string): string {
  const parsed = /^postgres(ql)?:\/\//i.test(url) && URL.parse(url);
  // An @ after the host means that a special character in the password ended the host early. The label would leak it.
  if (parsed && !(parsed.pathname + parsed.hash).includes('@')) return `postgres://${parsed.host}${parsed.pathname}`;
  throw new SlotwiseError(
    'invalid-request',
    'The database must look like postgres://user:password@host:5432/name, with special characters percent-encoded.',
  );
}

/** The settings are made in each transaction, so that they also hold behind a pooler that shares sessions. */
function beginStatements(leaseMs: number): Driver['begin'] {
  // A leader that is paused inside a transaction would otherwise keep its locks, and block its successor.
  const limit = `SET LOCAL idle_in_transaction_session_timeout = ${leaseMs}`;
  const durably =
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";
  return {
    write: `BEGIN ISOLATION LEVEL READ COMMITTED; ${limit}; ${durably}; ${notify('write')}`,
    read: `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ${limit}`,
  };
}

function explain(label: string, error: unknown, wasCommitting: boolean): unknown {
  if (error instanceof ConnectionError) {
    const message = `The database ${label} is unavailable: ${error.message}.`;
    if (!wasCommitting) return new SlotwiseError('database-unavailable', message);
    return new UnknownOutcomeError(`${message} The change may or may not have been made.`);
  }
  if (!(error instanceof pg.DatabaseError || error instanceof DamagedDocumentError)) return error;
  const advice = 'code' in error && error.code === TABLE_EXISTS ? ' Give Slotwise a database of its own.' : '';
  return new SlotwiseError('storage-failed', `Cannot use ${label}: ${error.message}.${advice}`);
}

/** Listens on a connection of its own, and on a new one whenever that breaks, until the signal fires. */
function listen(config: pg.ClientConfig, listener: (news: News) => void, signal: AbortSignal): void {
  if (signal.aborted) return;
  const client = new pg.Client(config);
  const close = () => client.connection.stream.destroy();
  signal.addEventListener('abort', close);
  client.on('notification', ({ payload }) => listener(payload as News)).on('error', close);
  client.once('end', () => {
    signal.removeEventListener('abort', close);
    setTimeout(() => listen(config, listener, signal), LISTEN_RETRY_MS).unref();
  });
  client
    .connect()
    .then(() => client.query(`LISTEN ${CHANNEL}`))
    .catch(close);
}

export function openPostgres(address: string, leaseMs: number): Driver {
  const url = address.trim();
  const label = labelOf(url);
  const connect = (max: number, timeoutMs: number) =>
    queriesOn(new PostgresDialect({ pool: createPool({ ...clientConfig(url, timeoutMs), max }) }));
  const [queries, leaseQueries] = [connect(8, QUERY_TIMEOUT_MS), connect(2, LEASE_QUERY_TIMEOUT_MS)];
  const closed = new AbortController();
  return {
    label,
    queries,
    keywords: {
      integer: 'BIGINT',
      serial: 'BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY',
      bytes: 'BYTEA',
      strict: '',
    },
    begin: beginStatements(leaseMs),
    sharing: {
      leaseMs,
      leaseQueries,
      now: '(extract(epoch FROM clock_timestamp()) * 1000)::bigint',
      skipFlush: "set_config('synchronous_commit', 'off', true)",
      notify,
      listen: (listener) => listen(clientConfig(url, QUERY_TIMEOUT_MS), listener, closed.signal),
    },
    async lockSchemaVersion(tx) {
      await sql`SELECT pg_advisory_xact_lock(${sql.lit(SCHEMA_LOCK)})`.execute(tx);
      await sql`CREATE TABLE IF NOT EXISTS slotwise_schema (version INTEGER PRIMARY KEY)`.execute(tx);
      const { rows } = await sql<{ max: number | null }>`SELECT max(version) FROM slotwise_schema`.execute(tx);
      return rows[0]!.max ?? 0;
    },
    setSchemaVersion: (tx, version) => sql`INSERT INTO slotwise_schema VALUES (${version})`.execute(tx),
    explain: (error, wasCommitting) => explain(label, error, wasCommitting),
    withDiskSpace: (transaction) => transaction(),
    isFull: () => false,
    async close() {
      closed.abort();
      await Promise.all([queries.destroy(), leaseQueries.destroy()]);
    },
  };
}
