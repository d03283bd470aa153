import { describe, expect, test } from 'vitest';
import { assertAccepted } from './accepted-checks.ts';
import { durabilityShortfalls } from './durability.ts';
import { replicaConcerns } from './replica-settings.ts';
import { serverConcerns } from './server-settings.ts';

const DEFAULTS = {
  ...{
    maxmemory: '0',
    'maxmemory-policy': 'noeviction',
    'maxmemory-clients': '0',
    maxclients: '10000',
    databases: '16',
  },
  ...{
    'replica-ignore-maxmemory': 'yes',
    'replica-priority': '100',
    'replica-read-only': 'yes',
    'replica-serve-stale-data': 'yes',
  },
  ...{
    'min-replicas-to-write': '0',
    'min-replicas-max-lag': '10',
    'notify-keyspace-events': '',
    'tls-replication': 'no',
  },
  ...{ 'proto-max-bulk-len': '512', 'client-query-buffer-limit': '1024' },
};

/** A server with the default settings. `config` has pairs of a directive and its value. */
function aServerWith({ config = '', ...change }) {
  const pairs = Array.from(config.matchAll(/(\S+) (\S+)/g), ([, directive, value]) => [directive, value]);
  return {
    ...{ family: 'Redis', version: '7.2.4', durability: { disk: 'snapshots' }, modules: [], renamedCommands: [] },
    ...{ usedMemory: 100, systemMemory: 9000, clients: 50, usesTls: false, loginMayConfigure: true },
    ...{ config: { ...DEFAULTS, ...Object.fromEntries(pairs) }, ...change },
  };
}
const server = (given) => aServerWith(typeof given === 'string' ? { config: given } : given);
const verdicts = (concerns) => concerns.map(({ verdict, name }) => `${verdict} ${name}`).join(', ');
const EVICTS = 'maxmemory 1000 maxmemory-policy allkeys-lru';

test.for([
  ['the default settings', '', ''],
  ['replicaof in its file', { startedAsReplica: true }, 'fail starts-as-replica'],
  ['a least number of replicas', 'min-replicas-to-write 1', 'fail min-replicas'],
  ['a least number that its lag of 0 switches off', 'min-replicas-to-write 1 min-replicas-max-lag 0', ''],
  ['a priority of 0', 'replica-priority 0', 'fail replica-priority'],
  ['writes allowed as a replica', 'replica-read-only no', 'fail writable-replica'],
  ['a limit that it obeys as a replica', `${EVICTS} replica-ignore-maxmemory no`, 'fail eviction'],
  ['the same in a cache', `${EVICTS} replica-ignore-maxmemory no`, '', 'cache'],
  ['the same in a cache, without eviction', 'maxmemory 1000 replica-ignore-maxmemory no', 'fail eviction', 'cache'],
  ['no stale data, which its login can change', 'replica-serve-stale-data no', ''],
  [
    'no stale data, which its login cannot change',
    { config: 'replica-serve-stale-data no', loginMayConfigure: false },
    'fail stale-data',
  ],
  ['TLS for replication alone', 'tls-replication yes', 'fail tls'],
])('any server with %s', ([, settings, expected, purpose = 'store']) =>
  expect(verdicts(serverConcerns(purpose, server(settings)))).toBe(expected),
);

const valkey = { family: 'Valkey', version: '9.0.0' };
const aof = (fsync) => ({ durability: { disk: 'log', fsync } });

// Each case has the replica's settings and then the primary's.
test.for([
  ['the same settings', EVICTS, EVICTS, ''],
  ['a lower maxmemory', 'maxmemory 999', 'maxmemory 1000', 'fail memory'],
  ['a maxmemory where the primary has none', 'maxmemory 1000', '', 'fail memory'],
  [
    "the same, where the primary's machine does not tell its memory",
    'maxmemory 1000',
    { systemMemory: 0 },
    'fail memory',
  ],
  ["a maxmemory above all that the primary's machine has", 'maxmemory 9000', '', ''],
  ['a lower maxmemory in a cache that evicts', `${EVICTS} maxmemory 999`, EVICTS, 'warn memory', 'cache'],
  ['too small a machine', { systemMemory: 99 }, '', 'fail memory'],
  ['eviction in a store', EVICTS, 'maxmemory 1000', 'fail eviction'],
  ['no eviction in a cache', 'maxmemory 1000', EVICTS, 'fail eviction', 'cache'],
  ['no limit at which to evict in a cache', 'maxmemory-policy allkeys-lru', EVICTS, 'fail eviction', 'cache'],
  ['fewer databases', 'databases 2', '', 'fail databases'],
  ['lower limits on a command', 'proto-max-bulk-len 1 client-query-buffer-limit 1', '', 'fail limits, fail limits'],
  ["a limit on its clients' memory", 'maxmemory-clients 10', '', 'fail limits'],
  [
    'a lower percentage for its clients',
    `${EVICTS} maxmemory-clients 5%`,
    `${EVICTS} maxmemory-clients 10%`,
    'fail limits',
  ],
  [
    "a percentage that is above the primary's size",
    `${EVICTS} maxmemory-clients 5%`,
    `${EVICTS} maxmemory-clients 40`,
    '',
  ],
  ['a lower maxclients that is enough', 'maxclients 50', '', ''],
  ['too few maxclients', 'maxclients 49', '', 'fail limits'],
  ['fewer keyspace events', 'notify-keyspace-events xE', 'notify-keyspace-events xKE', 'fail keyspace-events'],
  ['all keyspace events', 'notify-keyspace-events AE', 'notify-keyspace-events xE', ''],
  ['a module too few', '', { modules: ['json'] }, 'fail modules'],
  ['a module more', { modules: ['json'] }, { modules: ['lua'] }, ''],
  ['a command that only the primary has renamed', '', { renamedCommands: ['del'] }, 'fail commands'],
  ['another locale', 'locale-collate C', '', 'fail commands'],
  ['an older patch release', { version: '7.2.0' }, '', ''],
  ['an older release', { version: '7.0.15' }, '', 'fail version'],
  ['a newer release', { version: '8.0.0' }, '', 'warn version'],
  ['Valkey under Redis 7.2', valkey, '', 'warn version'],
  ['Valkey under Redis 7.4', valkey, { version: '7.4.0' }, 'fail version'],
  ['Redis under Valkey', { version: '10.0.0' }, valkey, 'fail version'],
  ['TLS where the primary has none', { usesTls: true }, '', 'fail tls'],
  ['no AOF', '', aof('everysec'), 'warn durability'],
  ['a weaker appendfsync', aof('everysec'), aof('always'), 'warn durability'],
  ['no AOF in a cache', '', aof('everysec'), '', 'cache'],
])('a replica with %s', ([, replica, primary, expected, purpose = 'store']) =>
  expect(verdicts(replicaConcerns(purpose, server(replica), server(primary)))).toBe(expected),
);

test.for([
  ['saves nothing', { disk: 'none', replicas: 1 }, [/saves nothing/]],
  ['hides whether it saves', { disk: 'unknown', replicas: 1 }, []],
  ['has fewer replicas', { disk: 'log', replicas: 0 }, [/fewer replicas/]],
])('a target that %s, beside a source with snapshots and a replica', ([, target, expected]) =>
  expect(durabilityShortfalls('n1', { disk: 'snapshots', replicas: 1 }, 'n2', target)).toEqual(
    expected.map((words) => expect.stringMatching(words)),
  ),
);

describe('failed checks', () => {
  const checks = ['memory', 'tls'].map((name) => ({ name, verdict: 'fail', message: `Bad ${name}.` }));

  test('refuse a request while one is not accepted, and say how to accept it', () =>
    expect(() => assertAccepted(checks, ['memory'])).toThrow(/^Bad tls\.\n.*accept: .*tls/));

  test('stay in view as warnings once they are accepted', () =>
    expect(verdicts(assertAccepted(checks, ['memory', 'tls']))).toBe('warn memory, warn tls'));
});
