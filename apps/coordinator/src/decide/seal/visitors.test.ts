import { expect, test } from 'vitest';
import { parseAclUser } from '../../model/acl.ts';
import { visitorsOf } from './visitors.ts';

const NONE = {
  uptime: 0,
  ourConnections: 0,
  otherConnections: 0,
  otherSignIns: 0,
  probes: 0,
  selects: 0,
  dataCalls: 0,
};
const LOOP = { uptime: 6, otherConnections: 10, otherSignIns: 10, dataCalls: 10 };
const users = (password) => [`user default on ${password} ~* +@all`, 'user cron on #1 ~* +@all'].map(parseAclUser);
const keysIn = (database) => [{ database, keys: 1 }];
const keyMapping = { type: 'crc16', spread: { 0: ['*'], 1: [] } };
const SERVING = { hasOurClients: true };

test.for([
  ['a shell loop', 'certain', LOOP],
  ['a shell loop beside our clients', 'certain', { ...LOOP, dataCalls: 9000 }, SERVING],
  ['a loop on a server without a password', 'certain', { ...LOOP, otherSignIns: 0 }, { users: users('nopass') }],
  ['a library that asks for INFO first', 'certain', { ...LOOP, probes: 10 }],
  ['a health check beside our clients', 'possible', { ...LOOP, probes: 10 }, SERVING],
  ['a health check beside a client of ours that has gone', 'possible', { ...LOOP, probes: 10, ourConnections: 1 }],
  ['a loop that may be trusted', 'possible', LOOP, {}, ['cron']],
  ['a loop while an unknown user is trusted', 'certain', LOOP, {}, ['nobody']],
  [
    'a loop in a database that stays open',
    'possible',
    { ...LOOP, selects: 10 },
    { databases: 16, keyspace: keysIn(2) },
  ],
  ['a loop in a listed database', 'certain', { ...LOOP, selects: 10 }, { databases: 16, keyspace: keysIn(1) }],
  ['a loop that has stopped', 'possible', { ...LOOP, uptime: 60 }, {}, [], [NONE, { ...NONE, ...LOOP }]],
  ['a health check of an idle server', 'none', { ...LOOP, probes: 10, dataCalls: 0 }],
  ['probes of the port', 'none', { ...LOOP, otherSignIns: 0 }, SERVING],
  ['a pool that has stayed', 'none', LOOP, { connectionAges: Array(10).fill(3) }],
  ['two calls at a prompt', 'none', { ...LOOP, otherConnections: 2 }],
  ['a server that was not watched', 'none', LOOP, {}, [], []],
])('%s is %s', ([, verdict, counts, server, trusted = [], earlier = [NONE]]) => {
  const use = { users: users('#1'), connectionAges: [], counts: { ...NONE, ...counts }, ...server };
  const visitors = visitorsOf({ trustedUsers: trusted, keyMapping }, use, earlier);
  expect(visitors ? (visitors.areCertain ? 'certain' : 'possible') : 'none').toBe(verdict);
});
