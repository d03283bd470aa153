import { CoordinatorClient, findFirstMap } from '@slotwise/router';
import { type Client, ClusterClient } from './client.ts';
import { type ConnectOptions, settingsOf } from './options.ts';

/** Fetches the cluster's map and connects to its nodes. One that is down does not stop the others from being used. */
export async function connect(options: ConnectOptions): Promise<Client> {
  const settings = settingsOf(options);
  const coordinator = new CoordinatorClient(settings);
  let client: ClusterClient | undefined;
  try {
    client = new ClusterClient(settings, coordinator, await findFirstMap(settings, coordinator));
    await client.connect();
    return client as Client;
  } catch (error) {
    client?.disconnect();
    coordinator.close();
    throw error;
  }
}
