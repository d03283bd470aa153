import { dependsOnSign, parseSlots } from '@slotwise/placement';
import { type CreateCluster, inDatabase, nameSchema, SlotwiseError, type TwemproxySample } from '@slotwise/protocol';
import type { Cli } from '../define-command.ts';
import { badInput } from '../exit.ts';
import { readText } from '../files.ts';
import { counted, table, whole } from '../format.ts';
import type { Lines } from '../terminal.ts';
import { idFromAddress } from '../option-values.ts';
import { clusterLines } from '../views/cluster.ts';
import { type Pool, readPool } from './twemproxy-file.ts';

export interface ImportOptions extends Pick<CreateCluster, 'purpose' | 'acceptStrays'> {
  pool?: string;
  name?: string;
  keyBytes?: TwemproxySample['keyBytes'];
  passwordFrom?: string;
  dryRun?: boolean;
  yes?: boolean;
}

/**
 * The share of misplaced keys above which the file is more likely wrong than the keys. A wrong hash misplaces half of
 * them or more, and a wrong weight or a missing server a few in a hundred or more.
 */
const MAX_MISPLACED_SHARE = { ejecting: 0.4, steady: 0.01 };

const KEY_BYTES_BASIS: Record<TwemproxySample['keyBytesFrom'], string> = {
  request: 'as you said',
  keys: 'as the sampled keys show',
  servers:
    "as the Redis servers' processors would. No sampled key shows it: if twemproxy runs on another kind, give --key-bytes",
};

function previewLines({ name, db, keyMapping, nodes, neighbours }: Pool, sample: TwemproxySample): Lines {
  const { hash, distribution, hashTag } = keyMapping;
  const { sampled, misplaced, example, keyBytes, keyBytesFrom } = sample;
  return [
    `Pool ${name}: ${distribution} over ${hash}, ${hashTag ? `hash tag ${hashTag}` : 'no hash tag'}${db > 0 ? `,${inDatabase(db)}` : ''}.`,
    ...neighbours.map((other) =>
      other.joins
        ? `Pool ${other.name} shards database ${other.db} of the same servers in the same way, so the cluster has it too.`
        : `Pool ${other.name} shards database ${other.db} of these servers in another way. That database is never touched. Move it before the first migration, which shuts twemproxy out.`,
    ),
    ...table(nodes, {
      NODE: ({ id }) => id,
      ADDRESS: ({ url }) => idFromAddress(url),
      WEIGHT: ({ weight }) => String(weight),
      SLOTS: ({ slots }) => parseSlots(slots).length,
    }),
    sampled === 0
      ? 'The servers hold no key to check these settings against.'
      : `${whole(sampled - misplaced)} of ${counted(sampled, 'sampled key')} are where these settings put them.`,
    example &&
      `The others are strays, such as ${example.key}${inDatabase(example.db)}, which is on ${example.node} and belongs on ${example.owner}.`,
    dependsOnSign(hash!) && `Bytes outside ASCII are hashed as ${keyBytes}, ${KEY_BYTES_BASIS[keyBytesFrom]}.`,
  ];
}

function assertFewMisplaced(pool: Pool, { sampled, misplaced }: TwemproxySample, file: string): void {
  if (misplaced <= sampled * MAX_MISPLACED_SHARE[pool.ejectsHosts ? 'ejecting' : 'steady']) return;
  throw new SlotwiseError(
    'node-not-empty',
    `${whole(misplaced)} of ${counted(sampled, 'sampled key')} are not where ${file} puts them, so nothing was changed. ` +
      'Check that this is the file that twemproxy runs with: its hash, hash_tag, distribution, names and weights all count. ' +
      'If it is, those keys are left from an earlier list of servers: give --accept-strays.',
  );
}

/** Every cluster has database 0. Where no pool uses it, keys that are there belong to some other program. */
function judgeDatabase0({ sampled, example }: TwemproxySample): Lines {
  if (example) {
    throw new SlotwiseError(
      'node-not-empty',
      `Database 0 is in no pool of these servers, but has keys such as ${example.key} on ${example.node}, so nothing was changed. ` +
        'Every cluster has database 0, and would take them for strays. Move them to another database first, as with SWAPDB.',
    );
  }
  const state = sampled === 0 ? 'is empty' : `has ${counted(sampled, 'sampled key')}, all in place`;
  return [`The cluster has database 0 too, and spreads it in the same way. It ${state}.`];
}

/** Makes a cluster of a twemproxy pool's servers, in which every key stays where it is. */
export async function importTwemproxy({ api, out }: Cli, file: string, options: ImportOptions): Promise<void> {
  const pool = readPool(await readText(file), file, options.pool);
  const name = nameSchema.safeParse(options.name ?? pool.name).data;
  if (!name)
    throw badInput(`${options.name ?? pool.name} cannot name a cluster. Give --name with letters, digits and . _ : -.`);
  const nodes = pool.nodes.map((node) => ({ ...node, passwordFrom: options.passwordFrom }));
  const sample = await api.sampleTwemproxy({
    body: { nodes, keyMapping: { ...pool.keyMapping, keyBytes: options.keyBytes } },
  });
  out.showPreview(previewLines(pool, sample));
  if (![pool, ...pool.neighbours].some(({ db }) => db === 0)) {
    const onlyDatabase0 = { ...pool.keyMapping, keyBytes: sample.keyBytes, spread: undefined };
    out.showPreview(judgeDatabase0(await api.sampleTwemproxy({ body: { nodes, keyMapping: onlyDatabase0 } })));
  }
  if (!options.acceptStrays) assertFewMisplaced(pool, sample, file);
  const keyMapping = { ...pool.keyMapping, keyBytes: sample.keyBytes };
  if (options.dryRun) {
    return out.show({ name, keyMapping, sample }, () => ['Nothing was changed, since this is a dry run.']);
  }

  const { purpose = 'store' } = options;
  const fate = purpose === 'cache' ? 'Strays are deleted.' : 'A stray is held, unless its owner has the same value.';
  await out.confirm(`Make ${purpose} cluster ${name}? No key moves.${sample.misplaced > 0 ? ` ${fate}` : ''}`, options);
  const cluster = await api.createCluster({ body: { name, nodes, keyMapping, purpose, acceptStrays: true } });
  out.show({ ...cluster, sample }, () => [
    '',
    ...clusterLines(cluster),
    '',
    'twemproxy and Slotwise now agree on every key, so clients can change over one by one.',
    'Stop twemproxy before the first migration, which shuts it out of the servers.',
    pool.ejectsHosts && 'Set auto_eject_hosts to false meanwhile: while it ejects a server, the two disagree.',
  ]);
}
