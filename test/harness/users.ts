// Each test server has two more users, with the password of `default`.
import { createHash, randomBytes } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { Redis } from 'ioredis';

/** Slotwise neither seals nor deletes a user that is named like a replica's, so this one sees keys in any cluster. */
export const INSPECTOR = 'slotwise-replica-inspector';
/** An application's own user, which the seal cuts off unless the cluster trusts it. */
export const TESTER = 'tester';
/** What ACL USERS gives on a test server that Slotwise has left no user on. */
export const OWN_USERS = ['default', INSPECTOR, TESTER];

/** Plain ioredis, which connects at its first command and again after each restart. */
export function connectAs(username, { password, host = '127.0.0.1', port }) {
  const options = { lazyConnect: true, maxRetriesPerRequest: null, retryStrategy: () => 50 };
  return new Redis({ host, port, username, password: password || 'none', ...options }).on('error', () => {});
}

/** Adds the users to a RedisProcess's options. A replica signs in as the tester, unless its own lines give a `masteruser`. */
export function withUsers({ password = randomBytes(16).toString('hex'), config = [], ...options }) {
  const linesFor = (server) => {
    const lines = typeof config === 'function' ? config(server) : config;
    const replication = lines.some((line) => line.startsWith('masterauth ')) ? [`masteruser ${TESTER}`] : [];
    const aclFile = lines.map((line) => /^aclfile "?([^"]+)/.exec(line)?.[1]).find(Boolean);
    const secret = password ? `#${createHash('sha256').update(password).digest('hex')}` : 'nopass';
    const users = [INSPECTOR, TESTER].map((name) => `user ${name} on ${secret} ~* &* +@all`);
    if (!aclFile) return [...users, ...replication, ...lines];
    appendFileSync(resolve(server.dir, aclFile), `\n${users.join('\n')}\n`);
    return [...replication, ...lines];
  };
  return { ...options, password, config: linesFor };
}
