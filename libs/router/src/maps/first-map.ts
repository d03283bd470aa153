import { messageOf, SlotwiseError } from '@slotwise/protocol/wire';
import { reasonOf, type Settings } from '../settings.ts';
import type { CoordinatorClient } from './coordinator-client.ts';
import { type MapAndCredentials, MapFile } from './map-file.ts';

/** The errors of a coordinator that cannot answer. After a refusal, such as of a revoked token, no saved map is used. */
const OUTAGES = ['coordinator-unreachable', 'database-unavailable', 'internal', 'too-many-requests'];

export const isCoordinatorFailure = (error: unknown): error is SlotwiseError =>
  error instanceof SlotwiseError && OUTAGES.includes(error.code);

/** Gets the map and the password to start with, from the coordinator or else from the map cache file. */
export async function findFirstMap(settings: Settings, coordinator: CoordinatorClient): Promise<MapAndCredentials> {
  const file = settings.mapCacheFile && new MapFile(settings.mapCacheFile, settings);
  try {
    const current = { map: await coordinator.map(), credentials: await coordinator.credentials() };
    if (file) await file.save(current);
    return current;
  } catch (error) {
    if (!file || !isCoordinatorFailure(error)) throw error;
    const saved = await file.read().catch((fault) => {
      const message = `${error.message} The map cache file cannot be used instead: ${messageOf(fault)}.`;
      throw new SlotwiseError(error.code, message, { cause: error.cause });
    });
    settings.logger.warn({ version: saved.map.version, ...reasonOf(error) }, 'starting from the map cache file');
    return saved;
  }
}
