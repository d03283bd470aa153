import { messageOf, SlotwiseError } from '@slotwise/protocol/wire';
import { Client, OPENED } from './client.ts';
import { Coordinator } from './maps/coordinator.ts';
import { type Bearings, MapFile } from './maps/map-file.ts';
import { type ConnectOptions, reasonOf, type Settings, settingsOf } from './options.ts';

/** A coordinator that says no is obeyed. The file stands in only for one that cannot say anything. */
const OUTAGES = ['coordinator-unreachable', 'internal', 'too-many-requests'];

/** Fetches the cluster's map and connects to its nodes. One that is down does not stop the others from being used. */
export async function connect(options: ConnectOptions): Promise<Client> {
  const settings = settingsOf(options);
  const coordinator = new Coordinator(settings);
  try {
    const client = new Client(settings, coordinator, await findBearings(settings, coordinator));
    await client[OPENED];
    return client;
  } catch (error) {
    coordinator.close();
    throw error;
  }
}

async function findBearings(settings: Settings, coordinator: Coordinator): Promise<Bearings> {
  try {
    const map = await coordinator.map();
    return { map, credentials: await coordinator.credentials() };
  } catch (error) {
    const { mapCacheFile } = settings;
    if (!mapCacheFile || !(error instanceof SlotwiseError) || !OUTAGES.includes(error.code)) throw error;
    const saved = await new MapFile(mapCacheFile, settings).read().catch((fault) => {
      const message = `${error.message} The map cache file cannot stand in: ${messageOf(fault)}.`;
      throw new SlotwiseError(error.code, message, { cause: error.cause });
    });
    settings.logger.warn({ version: saved.map.version, ...reasonOf(error) }, 'starting from the map cache file');
    return saved;
  }
}
