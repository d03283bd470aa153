import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { fetchThrough } from '@slotwise/protocol/node-fetch';
import {
  type Answer,
  type ClientReport,
  credentialsSchema,
  type Endpoint,
  mapEvents,
  mapSchema,
  parseAddresses,
  readEvents,
  request,
  type RequestOptions,
  SlotwiseError,
} from '@slotwise/protocol/wire';
import type { ZodType } from 'zod';
import type { Settings } from '../settings.ts';

/** The coordinator's routes for a client. It owns its sockets, so that `close` leaves none and a private CA can be set. */
export class CoordinatorClient {
  /** The time over which the coordinator wants its clients to spread their reconnects. It grows with their number. */
  spreadMs = 0;
  readonly #endpoint: Endpoint;
  readonly #path: string;
  readonly #agent: HttpAgent;

  constructor(private readonly settings: Settings) {
    this.#agent = /^https:/i.test(settings.coordinator)
      ? new HttpsAgent({ ...settings.coordinatorTls, keepAlive: true })
      : new HttpAgent({ keepAlive: true });
    // Each client starts at a random address, which spreads them over the coordinators.
    const addresses = parseAddresses(settings.coordinator);
    addresses.push(...addresses.splice(0, Math.floor(Math.random() * addresses.length)));
    this.#endpoint = { url: addresses.join(), token: settings.token, fetch: fetchThrough(this.#agent) };
    this.#path = `/v1/clusters/${encodeURIComponent(settings.cluster)}`;
  }

  #request(path: string, options?: RequestOptions): Promise<Answer> {
    const signal = AbortSignal.timeout(this.settings.connectTimeout);
    return request(this.#endpoint, this.#path + path, { ...options, signal });
  }

  async #read<T>(what: string, schema: ZodType<T>): Promise<T> {
    const response = await this.#request(`/${what}`);
    const parsed = schema.safeParse(await response.json().catch(() => undefined));
    if (parsed.success) return parsed.data;
    throw new SlotwiseError(
      'coordinator-unreachable',
      `The answer to a request for the ${what} is not one that this SDK can read. Check the coordinator's address and version.`,
    );
  }

  map() {
    return this.#read('map', mapSchema);
  }

  credentials() {
    return this.#read('credentials', credentialsSchema);
  }

  watchMaps(onMap: (json: string) => void, onCurrent: () => void, signal: AbortSignal): Promise<void> {
    const path = `${this.#path}/events?only=maps&maps=changes`;
    const readMap = mapEvents((map) => onMap(JSON.stringify(map)));
    const onEvent: typeof readMap = (event) => (event.event === 'current' ? onCurrent() : readMap(event));
    return readEvents(this.#endpoint, path, onEvent, signal, (spreadMs) => (this.spreadMs = spreadMs));
  }

  async report(id: string, body: ClientReport): Promise<void> {
    await this.#request(`/clients/${id}`, { method: 'PUT', body });
  }

  close(): void {
    this.#agent.destroy();
  }
}
