import type { Role } from '@slotwise/protocol';
import type { Command } from 'commander';
import { readAllPages, define, withCli } from '../define-command.ts';
import { table, time } from '../format.ts';
import { numberIn } from '../option-values.ts';

export function addAccessCommands(program: Command): void {
  const group = program.command('token').description('Make, list and revoke tokens');

  define(
    group,
    'create <name>',
    'Make a token and print it, this once',
    'token create checkout --role client --cluster cache',
    'token create prometheus --role viewer > token.txt',
  )
    .requiredOption('--role <role>', 'admin, viewer or client')
    .option('--cluster <cluster>', 'the cluster that a client token is for')
    .action(
      withCli(async ({ api, out }, name: string, options: { role: Role; cluster?: string }) => {
        const made = await api.createToken({ body: { name, ...options } });
        if (!out.json) out.note(`Token ${made.id} is made. It cannot be shown again.`);
        out.show(made, ({ token }) => [token]);
      }),
    );

  define(group, 'list', 'List tokens', 'token list').action(
    withCli(async ({ api, out }) =>
      out.show(await readAllPages((query) => api.listTokens({ query })), (tokens) =>
        table(tokens, {
          ID: ({ id }) => id,
          ROLE: ({ role }) => role,
          CLUSTER: ({ cluster }) => cluster,
          CREATED: ({ createdAt }) => time(createdAt),
          NAME: ({ name }) => name,
        }),
      ),
    ),
  );

  define(group, 'revoke <id>', 'Revoke a token, and end its sessions and streams', 'token revoke 6da65b648af0').action(
    withCli(async ({ api, out }, id: string) => {
      const token = (await readAllPages((query) => api.listTokens({ query }))).find((each) => each.id === id);
      await api.revokeToken({ id });
      out.show({ revoked: id }, () => [`Token ${id} is revoked. Its name was ${token?.name}.`]);
    }),
  );

  define(program, 'audit [cluster]', 'List changes, newest first', 'audit', 'audit cache --limit 500 --json')
    .option('--search <words>', 'only entries that have each of these words')
    .option('--limit <count>', 'how many', numberIn('--limit', 1), 50)
    .action(
      withCli(
        async ({ api, out }, cluster: string | undefined, { limit, search }: { limit: number; search?: string }) =>
          out.show(
            await readAllPages((query) => api.listAudit({ query: { ...query, cluster, search } }), limit),
            (entries) =>
              table(entries, {
                TIME: ({ at }) => time(at),
                ACTOR: ({ actor }) => actor,
                ACTION: ({ action }) => action,
                CLUSTER: (entry) => entry.cluster,
                DETAIL: ({ detail }) => detail,
              }),
          ),
      ),
    );
}
