import { Agent as HttpAgent, request as httpRequest } from 'node:http';
import { Agent as HttpsAgent, request as httpsRequest } from 'node:https';
import { Readable } from 'node:stream';
import {
  type ClientReport,
  credentialsSchema,
  type Endpoint,
  mapSchema,
  readEvents,
  request,
  type RequestOptions,
  SlotwiseError,
} from '@slotwise/protocol/wire';
import type { ZodType } from 'zod';
import type { Settings } from '../options.ts';

/** The coordinator's routes for an SDK. It owns its sockets, so that `close` leaves none and a private CA can be set. */
export class Coordinator {
  readonly #endpoint: Endpoint;
  readonly #path: string;
  readonly #agent: HttpAgent;
  readonly #secure: boolean;

  constructor(private readonly settings: Settings) {
    this.#secure = /^https:/i.test(settings.coordinator);
    this.#agent = this.#secure
      ? new HttpsAgent({ ...settings.coordinatorTls, keepAlive: true })
      : new HttpAgent({ keepAlive: true });
    this.#endpoint = { url: settings.coordinator, token: settings.token, fetch: this.#fetch as typeof fetch };
    this.#path = `/v1/clusters/${encodeURIComponent(settings.cluster)}`;
  }

  readonly #fetch = (url: string, { method, headers, body, signal }: RequestInit) =>
    new Promise<Response>((resolve, reject) => {
      const options = { method, headers: headers as Record<string, string>, signal: signal!, agent: this.#agent };
      (this.#secure ? httpsRequest : httpRequest)(url, options, (reply) => {
        const status = Math.min(reply.statusCode!, 599);
        const isEmpty = [204, 205, 304].includes(status);
        if (isEmpty) reply.resume();
        resolve(new Response(isEmpty ? null : (Readable.toWeb(reply) as ReadableStream), { status }));
      })
        .on('error', reject)
        .end(body);
    });

  #request(path: string, options?: RequestOptions): Promise<Response> {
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

  watchMaps(onMap: (json: string) => void, signal: AbortSignal): Promise<void> {
    const path = `${this.#path}/events?only=maps`;
    return readEvents(this.#endpoint, path, ({ event, data }) => event === 'map' && onMap(data), signal);
  }

  async report(id: string, body: ClientReport): Promise<void> {
    await this.#request(`/clients/${id}`, { method: 'PUT', body });
  }

  close(): void {
    this.#agent.destroy();
  }
}
