import type { PostgresPool, PostgresPoolClient } from 'kysely';
import pg from 'pg';

/** The connection failed, or the server is starting, stopping or read-only. Another connection may fare better. */
export class ConnectionError extends Error {}

/** The SQLSTATE classes and codes of an error after which a connection is of no more use. */
const CONNECTION_STATES = /^(08|57P|25P03|25006)/;

const types: pg.CustomTypesConfig = {
  getTypeParser: ((id: number): unknown =>
    id === Number(pg.types.builtins.INT8) ? Number : pg.types.getTypeParser(id)) as typeof pg.types.getTypeParser,
};

export const clientConfig = (url: string, timeoutMs: number): pg.ClientConfig => ({
  connectionString: url,
  fallback_application_name: 'slotwise',
  connectionTimeoutMillis: timeoutMs,
  query_timeout: timeoutMs,
  keepAlive: true,
  keepAliveInitialDelayMillis: 10_000,
  types,
});

/** The `cause` is left out, because its fields can quote a row or the database's address. */
const connectionError = (error: unknown) =>
  new ConnectionError((error as Error).message || (error as NodeJS.ErrnoException).code);

/** PostgreSQL's text cannot hold a zero byte, which a request's path can. */
const storable = (value: unknown) => (typeof value === 'string' ? value.replaceAll('\0', '\uFFFD') : value);

/** A pool that never uses a connection again once it has failed or timed out, whatever state that left it in. */
export function createPool(config: pg.PoolConfig): PostgresPool {
  const pool = new pg.Pool({ ...config, allowExitOnIdle: true });
  // Each of these errors also reaches the query that it concerns, if there is one.
  pool.on('error', () => {}).on('connect', (client) => client.on('error', () => {}));
  return {
    async connect() {
      const client = await pool.connect().catch((error) => Promise.reject(connectionError(error)));
      let failure: ConnectionError | undefined;
      const query = async (text: string, values: readonly unknown[]) => {
        if (failure) throw failure;
        return client.query(text, values.map(storable)).catch((error: unknown) => {
          if (error instanceof pg.DatabaseError && !CONNECTION_STATES.test(error.code!)) throw error;
          throw (failure = connectionError(error));
        });
      };
      // The type also asks for cursors, which no query uses.
      return { query: query as unknown as PostgresPoolClient['query'], release: () => client.release(failure) };
    },
    end: () => pool.end(),
  };
}
