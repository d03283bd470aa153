import { SlotwiseError } from '@slotwise/protocol/wire';
import {
  CoordinatorClient,
  Engine,
  findFirstMap,
  isCoordinatorFailure,
  type MapAndCredentials,
  parseOptions,
  type RouterOptions,
  SessionHost,
  type Settings,
  settingsSchema,
} from '@slotwise/router';
import { AbstractConnector, type RedisOptions } from 'ioredis';
import manifest from '../package.json' with { type: 'json' };
import { SessionStream, SocketStandIn } from './session-stream.ts';

/** `keyPrefix` and `stringNumbers` are left out because they are options of the ioredis client itself. */
export type ConnectorOptions = Omit<RouterOptions, 'keyPrefix' | 'stringNumbers'>;

type Stream = Awaited<ReturnType<AbstractConnector['connect']>>;

/** One router for all of a connector's clients. It closes with the last of them, so that the process can end. */
class SharedRouter {
  #host: SessionHost | undefined;
  /** The last map is kept while no client is connected, so that the next one does not need the coordinator. */
  #latest: MapAndCredentials | undefined;
  #finding: Promise<MapAndCredentials> | undefined;

  constructor(private readonly settings: Settings) {}

  async findMap(): Promise<void> {
    if (this.#host) return;
    this.#latest = await (this.#finding ??= this.#find().finally(() => (this.#finding = undefined)));
  }

  async #find(): Promise<MapAndCredentials> {
    const coordinator = new CoordinatorClient(this.settings);
    try {
      return await findFirstMap(this.settings, coordinator);
    } catch (error) {
      if (this.#latest && isCoordinatorFailure(error)) return this.#latest;
      throw error;
    } finally {
      coordinator.close();
    }
  }

  /** Rejects for a database that is not listed, since after a refused SELECT ioredis would connect again for ever. */
  async openStream(protocol: 2 | 3, db: number): Promise<SessionStream> {
    const host = (this.#host ??= this.#startHost(protocol));
    const stream = new SessionStream(host);
    await host.engine.requireDatabase(db).catch((error: Error) => (stream.destroy(), Promise.reject(error)));
    return stream;
  }

  #startHost(protocol: 2 | 3): SessionHost {
    const { settings } = this;
    const describe = () => ({
      sdkVersion: manifest.version,
      kind: 'connector' as const,
      connections: host.sessions.size,
    });
    const engine = new Engine(settings, new CoordinatorClient(settings), this.#latest!, describe, { protocol, db: 0 });
    const onEmpty = () => {
      this.#host = undefined;
      this.#latest = engine.feed.current;
      void engine.close();
    };
    const host: SessionHost = new SessionHost(engine, { onEmpty });
    return host;
  }
}

/** Makes a real ioredis client use a cluster: `new Redis({ Connector: connector({ coordinator, cluster, token }) })`. */
export function connector(options: ConnectorOptions): NonNullable<RedisOptions['Connector']> {
  const settings = parseOptions(settingsSchema, options, 'connector()');
  if (settings.keyPrefix || settings.stringNumbers) {
    throw new SlotwiseError('invalid-request', 'Give keyPrefix and stringNumbers to new Redis(), not to connector().');
  }
  const router = new SharedRouter(settings);

  return class SlotwiseConnector extends AbstractConnector {
    readonly #protocol: 2 | 3;
    readonly #db: number;

    constructor(given: unknown) {
      const { disconnectTimeout = 2000, protocol = 2, db } = given as RedisOptions;
      super(disconnectTimeout);
      this.#db = Number(db ?? 0);
      this.#protocol = protocol;
    }

    override async connect(): Promise<Stream> {
      this.connecting = true;
      this.firstError = undefined;
      try {
        await router.findMap();
      } catch (error) {
        // A rejection ends the client. A closed stream makes it try again by its retryStrategy.
        if (!isCoordinatorFailure(error)) throw error;
        this.firstError = error;
      }
      if (!this.connecting) throw new Error('Connection is closed.');
      const stream = this.firstError
        ? new SocketStandIn().destroy()
        : await router.openStream(this.#protocol, this.#db);
      if (!this.connecting) throw (stream.destroy(), new Error('Connection is closed.'));
      return (this.stream = stream as unknown as Stream);
    }
  };
}
