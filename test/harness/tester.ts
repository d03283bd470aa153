// Tests look at keys behind Slotwise's back, which a sealed server refuses to `default`. So each test server has a
// second user with the same password, and the clusters that a Bed makes trust that user.
import { createHash, randomBytes } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import { resolve } from 'node:path';

export const TESTER = 'tester';

export const testerUrl = ({ password, host = '127.0.0.1', port }) =>
  `redis://${TESTER}:${encodeURIComponent(password || 'none')}@${host}:${port}`;

/** Adds the user to a RedisProcess's options. A replica signs in as it too, unless its own lines give a `masteruser`. */
export function withTester({ password = randomBytes(16).toString('hex'), config = [], ...options }) {
  const withUser = (server) => {
    const lines = typeof config === 'function' ? config(server) : config;
    const replication = lines.some((line) => line.startsWith('masterauth ')) ? [`masteruser ${TESTER}`] : [];
    const aclFile = lines.map((line) => /^aclfile "?([^"]+)/.exec(line)?.[1]).find(Boolean);
    const secret = password ? `#${createHash('sha256').update(password).digest('hex')}` : 'nopass';
    const user = `user ${TESTER} on ${secret} ~* &* +@all`;
    if (!aclFile) return [user, ...replication, ...lines];
    appendFileSync(resolve(server.dir, aclFile), `\n${user}\n`);
    return [...replication, ...lines];
  };
  return { ...options, password, config: withUser };
}
