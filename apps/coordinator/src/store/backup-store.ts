import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import { SlotwiseError } from '@slotwise/protocol';
import Sqlite from 'better-sqlite3';
import { assertIntact, type Database, upgrade } from './database.ts';
import type { Cluster, StoredMigration } from '../model/records.ts';

const MAPS_IN_A_BACKUP = 20;
const LARGEST_IMAGE = 1024 * 1024 * 1024;

type Row = Record<string, unknown>;

function openImage(image: Buffer): Sqlite.Database {
  // These two bytes of the header ask for a write-ahead log, which a database in memory cannot have.
  return new Sqlite(image.fill(1, 18, 20));
}

/** A backup, opened in memory. Close it. */
export class Archive {
  constructor(private readonly sqlite: Sqlite.Database) {}

  static async open(encoded: string): Promise<Archive> {
    let sqlite: Sqlite.Database | undefined;
    try {
      sqlite = openImage(await promisify(gunzip)(Buffer.from(encoded, 'base64'), { maxOutputLength: LARGEST_IMAGE }));
      assertIntact(sqlite);
      upgrade(sqlite, 'The backup');
      return new Archive(sqlite);
    } catch (cause) {
      sqlite?.close();
      const message = cause instanceof SlotwiseError ? cause.message : 'The backup is damaged or cut short.';
      throw new SlotwiseError('invalid-request', `${message} Nothing was changed.`, { cause });
    }
  }

  rows(sql: string, ...values: unknown[]): Row[] {
    return this.sqlite.prepare(sql).all(...values) as Row[];
  }

  clusters(): Cluster[] {
    return this.rows('SELECT doc FROM clusters ORDER BY name').map(({ doc }) => JSON.parse(doc as string) as Cluster);
  }

  /** Whether a migration had begun to change the cluster's nodes. */
  wasMigrating(cluster: Cluster): boolean {
    const sql = "SELECT 1 FROM migrations WHERE cluster_id = ? AND NOT ended AND doc ->> 'checked'";
    return this.rows(sql, cluster.id).length > 0;
  }

  close(): void {
    this.sqlite.close();
  }
}

/** Copies the file out, and parts of such a copy back in. */
export class BackupStore {
  constructor(private readonly db: Database) {}

  /** The file as of this call, without what is short-lived, gzipped and in base64. */
  async export(): Promise<string> {
    const copy = openImage(this.db.image());
    try {
      copy.exec(`DELETE FROM sessions;
        DELETE FROM replays;
        DELETE FROM maps WHERE version <= (SELECT doc ->> 'version' FROM clusters WHERE id = cluster_id) - ${MAPS_IN_A_BACKUP};
        VACUUM`);
      return (await promisify(gzip)(copy.serialize())).toString('base64');
    } finally {
      copy.close();
    }
  }

  /** A cluster's maps, plans and migrations. One that was under way ends as failed: its record may be far behind. */
  importHistory(archive: Archive, cluster: Cluster): void {
    const rowsOf = (table: string) =>
      archive.rows(`SELECT * FROM ${table} WHERE cluster_id = ? ORDER BY rowid`, cluster.id);
    for (const table of ['maps', 'plans', 'migrations']) {
      this.db.run(`DELETE FROM ${table} WHERE cluster_id = ?`, cluster.id);
      this.#insert(
        table,
        rowsOf(table).map(({ seq, ...row }) => (row.ended === 0 ? failed(row) : row)),
      );
    }
  }

  /** Revokes here whatever was revoked in the backup, and gives the ids. */
  importRevocations(archive: Archive): Set<string> {
    const rows = archive.rows('SELECT id FROM revoked_tokens');
    this.db.transaction(() => {
      this.#insert('revoked_tokens', rows);
      this.db.run('DELETE FROM tokens WHERE id IN revoked_tokens');
    });
    return new Set(rows.map(({ id }) => id as string));
  }

  /** Adds a cluster's client tokens, or with null the admins' and viewers', and gives how many. No revoked one comes back. */
  importTokens(archive: Archive, clusterId: string | null): number {
    const isRevoked = ({ id }: Row) => this.db.all('SELECT 1 FROM revoked_tokens WHERE id = ?', id).length > 0;
    const rows = archive.rows(
      'SELECT id, hash, cluster_id, doc FROM tokens WHERE cluster_id IS ? ORDER BY seq',
      clusterId,
    );
    return this.db.transaction(() =>
      this.#insert(
        'tokens',
        rows.filter((row) => !isRevoked(row)),
      ),
    );
  }

  /** Puts the backup's entries before this file's own, unless those go back as far. */
  importAudit(archive: Archive): void {
    const [own] = this.db.all<{ at: string | null; last: number | null }>(
      'SELECT min(at) AS at, max(seq) AS last FROM audit',
    );
    const rows = archive.rows('SELECT * FROM audit WHERE ?1 IS NULL OR at < ?1 ORDER BY seq', { 1: own!.at });
    this.db.transaction(() => {
      this.db.run('UPDATE audit SET seq = seq + ?', rows.length + (own!.last ?? 0));
      this.#insert(
        'audit',
        rows.map((row, index) => ({ ...row, seq: index + 1 })),
      );
    });
  }

  #insert(table: string, rows: Row[]): number {
    // Only columns that this file has: the names in a backup are not to be put into SQL.
    const columns = this.db
      .all<{ name: string }>('SELECT name FROM pragma_table_info(?)', table)
      .map(({ name }) => name);
    const sql = `INSERT OR IGNORE INTO ${table} VALUES (${columns.map(() => '?').join(', ')})`;
    return rows.reduce((added, row) => added + this.db.run(sql, ...columns.map((column) => row[column] ?? null)), 0);
  }
}

function failed(row: Row): Row {
  const record = JSON.parse(row.doc as string) as StoredMigration;
  const ending = {
    state: 'failed',
    reason: 'It had not ended when the backup was made.',
    finishedAt: new Date().toISOString(),
  };
  return {
    ...row,
    ended: 1,
    doc: JSON.stringify({ ...record, view: { ...record.view, ...ending, report: record.report } }),
  };
}
