import { existsSync } from 'node:fs';
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { type Endpoint, parseAddresses } from '@slotwise/protocol';
import { fetchThrough } from '@slotwise/protocol/node-fetch';
import { adminTokenFile, DEFAULT_DATA_DIR } from '@slotwise/coordinator/admin-token';
import { readText } from './files.ts';

export interface GlobalOptions {
  url: string;
  token?: string;
  tokenFile?: string;
  ca?: string;
  json?: boolean;
}

const LOOPBACK = /^\s*(https?:\/\/)?(localhost|127(\.\d+){3}|\[::1\])(:\d+)?\/?\s*$/i;

async function tokenOf({ url, token, tokenFile }: GlobalOptions): Promise<string | undefined> {
  if (token) return token;
  if (tokenFile) return readText(tokenFile);
  const { SLOTWISE_TOKEN, SLOTWISE_ADMIN_TOKEN } = process.env;
  if (SLOTWISE_TOKEN || SLOTWISE_ADMIN_TOKEN) return SLOTWISE_TOKEN || SLOTWISE_ADMIN_TOKEN;
  // A token found in the local data folder is sent only to loopback.
  const local = adminTokenFile(DEFAULT_DATA_DIR);
  return parseAddresses(url).every((address) => LOOPBACK.test(address)) && existsSync(local)
    ? readText(local)
    : undefined;
}

export async function endpointOf(options: GlobalOptions): Promise<Endpoint> {
  const agent = /^\s*https:/i.test(options.url)
    ? new HttpsAgent({ keepAlive: true, ca: options.ca && (await readText(options.ca)) })
    : new HttpAgent({ keepAlive: true });
  return { url: options.url, token: await tokenOf(options), fetch: fetchThrough(agent) };
}
