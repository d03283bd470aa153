// Reads from ACL LOG whom a server has refused, which also shows programs that have hung up since.
import { total } from '../model/figures.ts';
import type { RefusedClient } from '../model/seal.ts';
import { COORDINATOR_USER } from '../model/user-names.ts';
import { isOurs } from './clients.ts';
import { type Connection, fieldsOf, ignoreRefusal } from './connection.ts';

/** Every scrape of the metrics reads this many entries from every sealed node. */
const ENTRIES = 32;
const RECENT_SECONDS = 900;

function entryOf(words: string[]) {
  const field = (name: string) => words.find((_, index) => index % 2 === 1 && words[index - 1] === name) ?? '';
  const { addr = '', name = '', cmd = '' } = fieldsOf(field('client-info'));
  const [count, secondsAgo] = [Number(field('count')), Number(field('age-seconds'))];
  return { reason: field('reason'), user: field('username'), address: addr, name, command: cmd, count, secondsAgo };
}

/** The clients that were refused a key, a channel or a sign-in as `default` within the last 15 minutes, newest first. */
export async function readRefusedClients(admin: Connection): Promise<RefusedClient[]> {
  const log = (await admin.call<string[][]>('ACL', 'LOG', ENTRIES).catch(ignoreRefusal)) ?? [];
  const entries = log.map(entryOf).filter(({ secondsAgo }) => secondsAgo <= RECENT_SECONDS);
  const signInsAs = (wanted: string) => entries.filter(({ reason, user }) => reason === 'auth' && user === wanted);
  const tries = (user: string) => total(signInsAs(user).map(({ count }) => count));
  // A coordinator that finds `default` switched off follows its refused sign-in with one under its own name.
  const signIns = tries('default') > tries(COORDINATOR_USER) ? signInsAs('default') : [];
  const ofData = entries.filter((entry) => /^(key|channel|database)$/.test(entry.reason) && !isOurs(entry));
  return entries
    .filter((entry) => signIns.includes(entry) || ofData.includes(entry))
    .map(({ reason, user, address, command, secondsAgo }) => {
      return { user, address, command, secondsAgo, atSignIn: reason === 'auth' };
    });
}
