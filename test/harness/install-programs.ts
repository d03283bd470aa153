import { provideChromium, providePostgres, provideRedis, provideTwemproxy } from '@slotwise/cli/sandbox';
import { provideClients } from './client-programs.ts';
import { provideNewerServers } from './newer-servers.ts';
import { providePromtool } from './promtool.ts';

/** Runs once before all tests, so that no two of them call the package manager at once. */
export function setup() {
  provideRedis();
  provideChromium();
  providePostgres();
  provideTwemproxy();
  provideNewerServers();
  providePromtool();
  provideClients();
}
