import { type ClusterMap, type Credentials, mapSchema } from '@slotwise/protocol/wire';
import { clock } from '../clock.ts';
import { ignore } from '../errors.ts';
import { reasonOf, type Settings } from '../settings.ts';
import { Topology } from '../topology.ts';
import { backoff, wait } from '../wait.ts';
import type { CoordinatorClient } from './coordinator-client.ts';
import { type MapAndCredentials, MapFile } from './map-file.ts';

/** Holds the newest map and password seen, from whatever source, and listens to the coordinator for more. */
export class MapFeed {
  topology: Topology;
  credentials: Credentials;
  /** Whether the coordinator's event stream is connected. */
  isLive = false;
  /** When a coordinator last said that the map is the newest. It says so only while a node's writes wait for a replica. */
  confirmedAt = clock();
  onChange: (next: Topology, previous: Topology) => void = ignore;
  /** Is told of each newer map and password. */
  onNews: (current: MapAndCredentials) => void = ignore;
  readonly file: MapFile | undefined;
  #isRenewing = false;
  #lastJson = '';
  readonly #stop = new AbortController();

  constructor(
    private readonly settings: Settings,
    private readonly coordinator: CoordinatorClient,
    { map, credentials }: MapAndCredentials,
  ) {
    this.topology = new Topology(map);
    this.credentials = credentials;
    this.file = settings.mapCacheFile === undefined ? undefined : new MapFile(settings.mapCacheFile, settings);
    void this.#listen();
  }

  get current(): MapAndCredentials {
    return { map: this.topology.map, credentials: this.credentials };
  }

  async #listen(): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      const onMap = (json: string) => {
        const wasLive = this.isLive;
        this.isLive = true;
        failures = 0;
        this.offerJson(json);
        // The map to start from is saved only now, since another client may have written a newer one to the file.
        if (!wasLive) this.#save();
      };
      const onCurrent = () => void (this.confirmedAt = clock());
      const error: unknown = await this.coordinator
        .watchMaps(onMap, onCurrent, signal)
        .catch((error: unknown) => error);
      if (signal.aborted) return;
      if (failures === 0) this.settings.logger.warn(reasonOf(error ?? 'it ended'), 'the map feed is down');
      this.isLive = false;
      await wait(backoff(failures, 500, 5000) + Math.random() * this.coordinator.spreadMs, signal);
    }
  }

  offerJson(json: string): void {
    try {
      if (json !== this.#lastJson) this.#offer(mapSchema.parse(JSON.parse((this.#lastJson = json))));
    } catch (error) {
      this.settings.logger.warn(reasonOf(error), 'ignored a map');
    }
    if (this.#isPasswordOld) this.refreshCredentials();
  }

  #offer(map: ClusterMap): void {
    const previous = this.topology;
    if (map.clusterId !== previous.map.clusterId) throw new Error('it belongs to another cluster');
    // Release 0.2.0 leaves `spread` out of the map cache file, so the same version can have more to say.
    const isFuller = map.version === previous.map.version && map.keyMapping.spread && !previous.map.keyMapping.spread;
    if ((map.version <= previous.map.version && !isFuller) || this.#stop.signal.aborted) return;
    this.topology = new Topology(map, previous);
    this.confirmedAt = clock();
    this.onChange(this.topology, previous);
    this.#save();
  }

  /** Fetches the map, in case the event stream has died unnoticed. */
  askCoordinator(): Promise<void> {
    return this.coordinator.map().then((map) => this.offerJson(JSON.stringify(map)), ignore);
  }

  /** Fetches the password, and does so again for as long as the map names a newer one. */
  refreshCredentials(): void {
    if (this.#isRenewing) return;
    this.#isRenewing = true;
    void this.#renew().finally(() => (this.#isRenewing = false));
  }

  get #isPasswordOld(): boolean {
    return this.topology.map.passwordVersion > this.credentials.passwordVersion;
  }

  async #renew(): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted && (failures === 0 || this.#isPasswordOld); failures++) {
      const given = await this.coordinator.credentials().catch(ignore);
      if (given && given.clusterId === this.credentials.clusterId) {
        this.credentials = given;
        this.#save();
      }
      await wait(backoff(failures, 1000, 5000), signal);
    }
  }

  #save(): void {
    if (this.#stop.signal.aborted) return;
    this.onNews(this.current);
    if (!this.#isPasswordOld) void this.file?.save(this.current);
  }

  close(): void {
    this.#stop.abort();
  }
}
