// The ways in which a replica may fall short of its primary: it would keep a wrong copy, or serve worse once promoted.
import type { Purpose } from '@slotwise/protocol';
import { firstOf, megabytes } from '../model/figures.ts';
import {
  type Directive,
  SCRIPT_ENGINE,
  sendsFewerEvents,
  type ServerSettings,
  type SettingConcern,
} from '../model/server-settings.ts';
import { describeDisk, persistsLess } from './durability.ts';
import { concernsAbout, evicts, hasMemoryLimit, type Objection } from './server-settings.ts';

type Comparison = (replica: ServerSettings, primary: ServerSettings, purpose: Purpose) => (Objection | false)[];

/** Valkey began as a fork of this release of Redis, and cannot load the snapshots of later ones. */
const LAST_REDIS_FOR_VALKEY = 702;
const COMMANDS_NAMED = 10;

const numberOf = ({ config }: ServerSettings, directive: Directive) => Number(config[directive]);

const setAsOn = ({ config }: ServerSettings, directive: Directive) =>
  `Set its ${directive} to ${config[directive] || '""'}, as on the primary.`;

const memory: Comparison = (replica, primary, purpose) => {
  const limit = numberOf(replica, 'maxmemory');
  const isLower =
    hasMemoryLimit(replica) && limit < (numberOf(primary, 'maxmemory') || primary.systemMemory || Infinity);
  const primaryLimit = hasMemoryLimit(primary) ? megabytes(numberOf(primary, 'maxmemory')) : 'no limit';
  const policy = replica.config['maxmemory-policy'];
  const outcome = evicts(replica) ? 'delete keys' : 'refuse writes';
  return [
    isLower && {
      name: 'memory',
      ...(purpose === 'cache' && evicts(replica) && { verdict: 'warn' }),
      problem: `has a maxmemory of ${megabytes(limit)}, and its primary ${primaryLimit}. Once promoted, it would ${outcome} sooner.`,
      remedy: setAsOn(primary, 'maxmemory'),
    },
    replica.systemMemory > 0 &&
      replica.systemMemory < primary.usedMemory && {
        name: 'memory',
        problem: `runs on a machine with ${megabytes(replica.systemMemory)}, and its primary uses ${megabytes(primary.usedMemory)}.`,
        remedy: 'Give it more memory.',
      },
    purpose === 'store' &&
      evicts(replica) &&
      !evicts(primary) && {
        name: 'eviction',
        problem: `has maxmemory-policy ${policy}, so once promoted it deletes keys when it is full.`,
        remedy: 'Set that to noeviction.',
      },
    purpose === 'cache' &&
      evicts(primary) &&
      !evicts(replica) && {
        name: 'eviction',
        problem: hasMemoryLimit(replica)
          ? `has maxmemory-policy ${policy}, so once promoted it refuses writes when it is full.`
          : 'has no maxmemory, so once promoted it evicts nothing and grows until its machine is full.',
        remedy: setAsOn(primary, hasMemoryLimit(replica) ? 'maxmemory-policy' : 'maxmemory'),
      },
  ];
};

/** Such as 704 for 7.4.2. A patch release changes neither snapshots nor commands. */
function releaseOf({ version }: ServerSettings): number {
  const [major = 0, minor = 0] = version.split('.').map(Number);
  return major * 100 + minor;
}

const canFollow = (replica: ServerSettings, primary: ServerSettings) =>
  replica.family === primary.family
    ? releaseOf(replica) >= releaseOf(primary)
    : replica.family === 'Valkey' && releaseOf(primary) <= LAST_REDIS_FOR_VALKEY;

const version: Comparison = (replica, primary) => {
  const versions = `runs ${replica.family} ${replica.version}, and its primary ${primary.family} ${primary.version}.`;
  return [
    canFollow(replica, primary)
      ? !canFollow(primary, replica) && {
          name: 'version',
          verdict: 'warn',
          problem: `${versions} Once it is promoted, the former primary may be unable to follow it.`,
          remedy: 'Upgrade that one next.',
        }
      : {
          name: 'version',
          problem: `${versions} It may be unable to load the primary's snapshots, and skips commands that it does not know.`,
          remedy: "Run the primary's version there.",
        },
  ];
};

const commands: Comparison = (replica, primary) => {
  const lacked = primary.modules.filter((name) => name !== SCRIPT_ENGINE && !replica.modules.includes(name));
  const renamedOnce = [...replica.renamedCommands, ...primary.renamedCommands].filter(
    (name) => replica.renamedCommands.includes(name) !== primary.renamedCommands.includes(name),
  );
  const [locale, primaryLocale] = [replica, primary].map(({ config }) => config['locale-collate'] ?? '');
  return [
    lacked.length > 0 && {
      name: 'modules',
      problem: `lacks modules of its primary: ${lacked.join(', ')}. It cannot load their keys, and skips their commands.`,
      remedy: 'Load them there.',
    },
    renamedOnce.length > 0 && {
      name: 'commands',
      problem: `and its primary differ in rename-command for ${firstOf(renamedOnce, COMMANDS_NAMED).toUpperCase()}. A replica confirms a command that it does not know, and skips it.`,
      remedy: 'Give both the same rename-command lines.',
    },
    locale !== primaryLocale && {
      name: 'commands',
      problem: 'and its primary differ in locale-collate, so SORT with ALPHA and STORE can give each another list.',
      remedy: setAsOn(primary, 'locale-collate'),
    },
  ];
};

/** `maxmemory-clients` in bytes. It may be given as a percentage of `maxmemory`, and 0 means no limit. */
function clientMemoryLimit(server: ServerSettings): number {
  const limit = server.config['maxmemory-clients'] ?? '0';
  return (limit.endsWith('%') ? (parseInt(limit) / 100) * numberOf(server, 'maxmemory') : Number(limit)) || Infinity;
}

const limits: Comparison = (replica, primary) => {
  const lower = (name: string, directive: Directive, outcome: string): Objection | false =>
    numberOf(replica, directive) < numberOf(primary, directive) && {
      name,
      problem: `has ${directive} ${replica.config[directive]}, and its primary ${primary.config[directive]}. ${outcome}`,
      remedy: setAsOn(primary, directive),
    };
  const refusesLarge = 'Once promoted, it would refuse large commands that work now.';
  return [
    lower('databases', 'databases', 'It would put the keys of a database that it lacks into another.'),
    lower('limits', 'proto-max-bulk-len', refusesLarge),
    lower('limits', 'client-query-buffer-limit', refusesLarge),
    clientMemoryLimit(replica) < clientMemoryLimit(primary) && {
      name: 'limits',
      problem: 'has a lower maxmemory-clients than its primary. Once promoted, it would drop busy clients sooner.',
      remedy: setAsOn(primary, 'maxmemory-clients'),
    },
    numberOf(replica, 'maxclients') < primary.clients &&
      lower('limits', 'maxclients', 'Once promoted, it would have no room for the present clients.'),
  ];
};

const service: Comparison = (replica, primary, purpose) => [
  sendsFewerEvents(replica.config['notify-keyspace-events']!, primary.config['notify-keyspace-events']!) && {
    name: 'keyspace-events',
    problem: 'would not send all the keyspace events that its primary sends, once promoted.',
    remedy: setAsOn(primary, 'notify-keyspace-events'),
  },
  replica.usesTls !== primary.usesTls && {
    name: 'tls',
    problem: `is reached ${replica.usesTls ? 'over' : 'without'} TLS, unlike its primary, so one of the two may be unable to follow the other.`,
    remedy: 'Use TLS on every server of the node, or on none.',
  },
  purpose === 'store' &&
    persistsLess(replica.durability, primary.durability) && {
      name: 'durability',
      verdict: 'warn',
      problem: `${describeDisk(replica.durability)}, while its primary ${describeDisk(primary.durability)}. Once it is promoted, a crash of both would lose more.`,
      remedy: "Give it the primary's persistence.",
    },
];

export const replicaConcerns = (purpose: Purpose, replica: ServerSettings, primary: ServerSettings): SettingConcern[] =>
  concernsAbout(
    replica,
    [memory, version, commands, limits, service].flatMap((compare) => compare(replica, primary, purpose)),
  );
