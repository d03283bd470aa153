import { type Logger, parseOptions, type RouterOptions, type Settings, settingsSchema } from '@slotwise/router';

/** The proxy's settings. They are plain data, since they are sent to worker processes. */
export interface ProxyConfig {
  router: Omit<RouterOptions, 'logger'>;
  version: string;
  host: string;
  port: number;
  /** The certificate and its key, as PEM text. */
  tls?: { cert: string; key: string };
  /** A password that clients may use besides the tokens. */
  password?: string;
  /** A connection that has given no password in this time is closed. */
  passwordTimeoutMs: number;
  workers: number;
  /** This limit and `maxBufferedBytes` apply to each worker. */
  maxConnections: number;
  maxBufferedBytes: number;
  metricsPort?: number;
  logLevel: string;
}

export const routerSettings = ({ router }: ProxyConfig, logger: Logger): Settings =>
  parseOptions(settingsSchema, { ...router, logger }, 'The proxy');
