import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import {
  type ClusterMap,
  type Credentials,
  credentialsSchema,
  mapSchema,
  parseAddresses,
} from '@slotwise/protocol/wire';
import { z } from 'zod';
import { reasonOf, type Settings } from '../settings.ts';

/** All that a client needs to reach the data. */
export interface MapAndCredentials {
  map: ClusterMap;
  credentials: Credentials;
}

const fileSchema = z.object({ coordinator: z.string(), map: mapSchema, credentials: credentialsSchema });

/** The optional copy on disk. However old it is, the nodes' fence keeps it from doing harm. */
export class MapFile {
  #newest: MapAndCredentials | undefined;
  #writes = Promise.resolve();

  constructor(
    private readonly path: string,
    private readonly settings: Settings,
  ) {}

  /** Throws a reason that quotes nothing of the file, which holds the password. */
  async read(): Promise<MapAndCredentials> {
    const text = await readFile(this.path, 'utf8');
    let saved;
    try {
      saved = fileSchema.parse(JSON.parse(text.trim()));
    } catch {
      throw new Error('it is damaged');
    }
    const ours = parseAddresses(this.settings.coordinator);
    const isSameDeployment = parseAddresses(saved.coordinator).some((address) => ours.includes(address));
    if (saved.map.name !== this.settings.cluster || !isSameDeployment) {
      throw new Error('it was written for another cluster or coordinator');
    }
    return saved;
  }

  /** Writes go one at a time and skip to the newest. Resolves once these or newer contents are written or given up. */
  save(current: MapAndCredentials): Promise<void> {
    if (!this.#newest) this.#writes = this.#writes.then(() => this.#write());
    this.#newest = current;
    return this.#writes;
  }

  get saved(): Promise<void> {
    return this.#writes;
  }

  async #write(): Promise<void> {
    const text = JSON.stringify({ coordinator: this.settings.coordinator, ...this.#newest });
    this.#newest = undefined;
    const draft = `${this.path}.${randomUUID()}`;
    try {
      await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
      await writeFile(draft, text, { mode: 0o600, flag: 'wx', flush: true });
      await rename(draft, this.path);
    } catch (error) {
      this.settings.logger.warn({ file: this.path, ...reasonOf(error) }, 'cannot write the map cache file');
      await rm(draft, { force: true }).catch(() => {});
    }
  }
}
