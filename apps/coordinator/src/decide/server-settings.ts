// The settings that no server of a node with replicas may have. Each may be the primary one day, and a replica the next.
import type { Purpose } from '@slotwise/protocol';
import type { ServerSettings, SettingConcern } from '../model/server-settings.ts';

export type Objection = Omit<SettingConcern, 'server' | 'verdict'> & { verdict?: 'warn' };

export const concernsAbout = (server: ServerSettings, objections: (Objection | false)[]): SettingConcern[] =>
  objections.flatMap((objection) => (objection ? { verdict: 'fail', server, ...objection } : []));

export const hasMemoryLimit = ({ config }: ServerSettings): boolean => config.maxmemory !== '0';

export const evicts = (server: ServerSettings): boolean =>
  hasMemoryLimit(server) && server.config['maxmemory-policy'] !== 'noeviction';

export function serverConcerns(purpose: Purpose, server: ServerSettings): SettingConcern[] {
  const { config } = server;
  const minimum = config['min-replicas-to-write'];
  return concernsAbout(server, [
    server.startedAsReplica && {
      name: 'starts-as-replica',
      problem:
        'started as a replica, and will at every restart, even once it is the primary. It would then copy a server with older data.',
      remedy: 'Take replicaof out of its configuration file and its command line, and restart it.',
    },
    minimum !== '0' &&
      config['min-replicas-max-lag'] !== '0' && {
        name: 'min-replicas',
        problem: `has min-replicas-to-write ${minimum}. A new primary has no replica at first, so writes would fail with NOREPLICAS after each failover or switchover.`,
        remedy: 'Set it to 0. With acknowledge replicated, writes wait for a replica instead.',
      },
    config['replica-priority'] === '0' && {
      name: 'replica-priority',
      problem:
        'has replica-priority 0. It may not be promoted, so it must not confirm writes, and is left detached as a replica.',
      remedy:
        "Give it a priority above 0. For a copy that never serves, have it follow one of the node's replicas instead.",
    },
    config['replica-read-only'] === 'no' && {
      name: 'writable-replica',
      problem: 'has replica-read-only no, so as a replica it acknowledges writes that the primary never gets.',
      remedy: 'Set it to yes.',
    },
    config['replica-ignore-maxmemory'] === 'no' &&
      hasMemoryLimit(server) &&
      !(purpose === 'cache' && evicts(server)) && {
        name: 'eviction',
        problem: 'has replica-ignore-maxmemory no, so as a full replica it confirms writes that it does not keep.',
        remedy: 'Set it to yes.',
      },
    config['replica-serve-stale-data'] === 'no' &&
      !server.loginMayConfigure && {
        name: 'stale-data',
        problem:
          'has replica-serve-stale-data no and a login without CONFIG SET, so it cannot be read, or promoted, once it has lost its primary.',
        remedy: 'Give the user in its URL +config|get and +config|set, or set replica-serve-stale-data to yes.',
      },
    config['tls-replication'] === 'yes' &&
      !server.usesTls && {
        name: 'tls',
        problem: 'has tls-replication yes, and cannot follow a primary that is reached without TLS.',
        remedy: 'Give each server of the node a rediss:// address, or set it to no.',
      },
  ]);
}
