import { findProgram, provideChromium, providePostgres, provideRedis, provideTwemproxy } from '@slotwise/cli/sandbox';
import { provideClients } from './client-programs.ts';
import { provideNewerServers } from './newer-servers.ts';
import { providePromtool } from './promtool.ts';
import { smallDiskMissing } from './small-disk.ts';

/** Runs once before all tests, so that no two of them call the package manager at once. */
export function setup() {
  provideRedis();
  provideChromium();
  providePostgres();
  provideTwemproxy();
  provideNewerServers();
  providePromtool();
  provideClients();
  // Outside CI, the tests that need one of these are skipped.
  const lacking = [...['cc', 'prlimit'].filter((name) => !findProgram(name)), ...(smallDiskMissing ? ['unshare'] : [])];
  if (process.env.CI && lacking.length > 0) throw new Error(`Some tests need ${lacking.join(' and ')}.`);
}
