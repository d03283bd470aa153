import { type Logger, parseOptions, type RouterOptions, type Settings, settingsSchema } from '@slotwise/router';

/** Plain data, since it is sent to worker processes. */
export interface ProxyConfig {
  router: Omit<RouterOptions, 'logger'>;
  version: string;
  host: string;
  port: number;
  /** In PEM. */
  tls?: { cert: string; key: string };
  /** Accepted from clients besides the tokens. */
  password?: string;
  /** A connection that has given no password in this time is closed. */
  passwordTimeoutMs: number;
  workers: number;
  /** For each worker, as is `maxHeldBytes`. */
  maxConnections: number;
  maxHeldBytes: number;
  metricsPort?: number;
  logLevel: string;
}

export const routerSettings = ({ router }: ProxyConfig, logger: Logger): Settings =>
  parseOptions(settingsSchema, { ...router, logger }, 'The proxy');
