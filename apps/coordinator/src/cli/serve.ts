import { fileURLToPath } from 'node:url';
import { pino } from 'pino';
import { loadAdminToken } from '../access/admin-token.ts';
import { openCoordinator } from '../coordinator.ts';
import { createApp } from '../http/app.ts';

export interface ServeOptions {
  port: number;
  host: string;
  data: string;
  logLevel: string;
}

export async function serve(options: ServeOptions): Promise<void> {
  const log = pino({ level: options.logLevel });
  const { token: adminToken, source } = loadAdminToken(options.data);
  const coordinator = await openCoordinator({ dataDir: options.data, log, adminToken });
  const app = await createApp(coordinator, {
    consoleDir: fileURLToPath(new URL('../../admin-ui/dist/', import.meta.url)),
  });
  const stop = async () => {
    await app.close();
    await coordinator.close();
  };
  try {
    await app.listen({
      port: options.port,
      host: options.host,
      listenTextResolver: (address) => `Slotwise is listening at ${address}. The admin token is in ${source}.`,
    });
  } catch (error) {
    await stop();
    throw error;
  }
  await new Promise((resolve) => process.once('SIGINT', resolve).once('SIGTERM', resolve));
  await stop();
}
