import { type ApiClient, createApiClient, type Endpoint, type Page, SlotwiseError } from '@slotwise/protocol';
import type { Command } from 'commander';
import { endpointOf, type GlobalOptions } from './endpoint.ts';
import { Terminal } from './terminal.ts';

/** What a command that talks to a coordinator works with. */
export interface Cli {
  api: ApiClient;
  endpoint: Endpoint;
  out: Terminal;
}

/** Adds a command. Each example is what follows `slotwise`. */
export function define(parent: Command, usage: string, summary: string, ...examples: string[]): Command {
  const lines = examples.map((example) => `  slotwise ${example}`);
  return parent
    .command(usage)
    .description(summary)
    .addHelpText('after', `\nExample${lines.length > 1 ? 's' : ''}:\n${lines.join('\n')}`);
}

/** Wraps an action so that it gets a `Cli` before commander's arguments and options. */
export const withCli =
  <Args extends unknown[]>(action: (cli: Cli, ...args: Args) => Promise<void>) =>
  async (...args: unknown[]): Promise<void> => {
    const options = (args.at(-1) as Command).optsWithGlobals<GlobalOptions>();
    const endpoint = await endpointOf(options);
    const cli = { api: createApiClient(endpoint), endpoint, out: new Terminal(options.json ?? false) };
    try {
      await action(cli, ...(args as Args));
    } catch (error) {
      if (endpoint.token || !(error instanceof SlotwiseError) || error.code !== 'unauthorized') throw error;
      throw new SlotwiseError(
        'unauthorized',
        "No token was given. Set SLOTWISE_TOKEN, or give --token-file with the admin-token file in the coordinator's data folder.",
      );
    }
  };

/** Reads a list's items, from as many pages as it takes. */
export async function readAllPages<T>(
  pageAt: (query: { limit: number; cursor?: string }) => Promise<Page<T>>,
  most = Infinity,
): Promise<T[]> {
  const items: T[] = [];
  let cursor: string | undefined;
  do {
    const page = await pageAt({ limit: Math.min(1000, most - items.length), cursor });
    items.push(...page.items);
    cursor = page.next;
  } while (cursor !== undefined && items.length < most);
  return items;
}
