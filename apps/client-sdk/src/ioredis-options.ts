import type { RedisOptions } from 'ioredis';
import { connector } from './connector.ts';
import type { ClientSettings } from './options.ts';

/** These tune how ioredis connects, retries and batches. The SDK does all that in its own way, and no reply differs. */
const WITHOUT_EFFECT = new Set<string>([
  ...(['lazyConnect', 'enableReadyCheck', 'family', 'keepAlive', 'noDelay', 'protocol', 'readOnly'] as const),
  ...(['retryStrategy', 'reconnectOnError', 'maxRetriesPerRequest', 'maxLoadingRetryTime'] as const),
  ...(['enableOfflineQueue', 'autoResubscribe', 'autoResendUnfulfilledCommands'] as const),
  ...(['socketTimeout', 'disconnectTimeout', 'blockingTimeout', 'blockingTimeoutGrace'] as const),
  ...(['enableAutoPipelining', 'autoPipeliningIgnoredCommands', 'showFriendlyErrorStack'] as const),
  ...(['disableClientInfo', 'clientInfoTag', 'maintNotifications'] as const),
] satisfies (keyof RedisOptions)[]);

/** The `options` of a client, from which libraries tell what kind of client they were given, or make another. */
export function ioredisOptionsOf(settings: ClientSettings): RedisOptions {
  const { db, keyPrefix, stringNumbers, scripts: _scripts, nearCache: _nearCache, ...routing } = settings;
  return {
    Connector: connector(routing),
    connectionName: settings.name.replace(/[^!-~]/g, '_'),
    db,
    keyPrefix,
    stringNumbers,
    maxRetriesPerRequest: null,
    maintNotifications: 'disabled',
    // A library that copies only the address must fail, and not reach some other Redis on localhost.
    host: 'slotwise.invalid',
  };
}

/**
 * Turns what a library passes to `duplicate` into options of `connect`. One that repeats the client's own `options`, or
 * has no effect, is left out. Any other that the SDK lacks, such as `password`, stays and is then refused.
 */
export function fromIoredisOptions(given: object, own: RedisOptions): object {
  const changed = Object.entries(given).filter(
    ([name, value]) => value !== own[name as keyof RedisOptions] && !WITHOUT_EFFECT.has(name),
  );
  return Object.fromEntries(changed.map(([name, value]) => [name === 'connectionName' ? 'name' : name, value]));
}
