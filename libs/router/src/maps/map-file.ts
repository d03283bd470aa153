import { mkdir, readFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import {
  type ClusterMap,
  type Credentials,
  credentialsSchema,
  mapSchema,
  parseAddresses,
} from '@slotwise/protocol/wire';
import { z } from 'zod';
import { replaceFile } from '../replace-file.ts';
import { reasonOf, type Settings } from '../settings.ts';

/** All that a client needs to reach the data. */
export interface MapAndCredentials {
  map: ClusterMap;
  credentials: Credentials;
}

/** Returns the newer map and the newer password of two clients of one cluster. */
export const newestOf = (a: MapAndCredentials, b: MapAndCredentials): MapAndCredentials => ({
  map: (a.map.version > b.map.version ? a : b).map,
  credentials: (a.credentials.passwordVersion > b.credentials.passwordVersion ? a : b).credentials,
});

const fileSchema = z.object({ coordinator: z.string(), map: mapSchema, credentials: credentialsSchema });

/** The `mapCacheFile`. An old one does no harm, since nodes refuse a client with an outdated map. */
export class MapFile {
  #newest: MapAndCredentials | undefined;
  #writes = Promise.resolve();

  constructor(
    private readonly path: string,
    private readonly settings: Settings,
  ) {}

  /** Its errors quote nothing from the file, which holds the password. */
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

  /** Queues a write, which replaces any that has not begun. Resolves once it has succeeded or has been logged. */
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
    try {
      await mkdir(dirname(this.path), { recursive: true, mode: 0o700 });
      await replaceFile(this.path, text);
    } catch (error) {
      this.settings.logger.warn({ file: this.path, ...reasonOf(error) }, 'cannot write the map cache file');
    }
  }
}
