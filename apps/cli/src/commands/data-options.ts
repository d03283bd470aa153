// The options of the commands that connect to a cluster's nodes: `proxy` and `exec`.
import { type Command, Option } from 'commander';
import type { Cli } from '../define-command.ts';
import type { GlobalOptions } from '../endpoint.ts';
import { badInput } from '../exit.ts';
import { readText } from '../files.ts';
import { numberIn } from '../option-values.ts';

export interface DataOptions {
  redisCa?: string;
  redisCert?: string;
  redisKey?: string;
  commandTimeout: number;
}

export const addDataOptions = (command: Command) =>
  command
    .option(
      '--command-timeout <ms>',
      'the longest that a command may take',
      numberIn('--command-timeout', 1, 2 ** 31 - 1),
      10_000,
    )
    .addOption(new Option('--redis-ca <file>', "the PEM certificate of the nodes' CA").env('SLOTWISE_REDIS_CA_FILE'))
    .addOption(
      new Option('--redis-cert <file>', 'a PEM certificate, for nodes that ask for one').env(
        'SLOTWISE_REDIS_CERT_FILE',
      ),
    )
    .addOption(new Option('--redis-key <file>', "that certificate's PEM key").env('SLOTWISE_REDIS_KEY_FILE'));

/** The SDK's options for reaching a cluster, from those of the command line. */
export async function routerOptions({ endpoint }: Cli, cluster: string, command: Command) {
  const { ca, redisCa, redisCert, redisKey, commandTimeout } = command.optsWithGlobals<GlobalOptions & DataOptions>();
  if (!redisCert !== !redisKey) throw badInput('Give --redis-cert and --redis-key together.');
  const read = async (file: string | undefined) => {
    const text = file ? await readText(file) : undefined;
    if (text?.includes('-----BEGIN ') === false) throw badInput(`${file} is not a PEM file.`);
    return text;
  };
  return {
    coordinator: endpoint.url,
    cluster,
    token: endpoint.token ?? '',
    commandTimeout,
    coordinatorTls: { ca: await read(ca) },
    tls: { ca: await read(redisCa), cert: await read(redisCert), key: await read(redisKey) },
  };
}
