import { type Command, Option } from 'commander';
import { define, withCli } from '../define-command.ts';
import type { ImportOptions } from '../import/import-twemproxy.ts';

export function addImportCommands(program: Command): void {
  const group = program.command('import').description("Take over another sharding tool's servers");

  define(
    group,
    'twemproxy <file>',
    'Make a cluster of a twemproxy pool, in which no key moves',
    'import twemproxy nutcracker.yml',
    'import twemproxy nutcracker.yml --pool alpha --name sessions --dry-run',
  )
    .option('--pool <pool>', 'which pool, where the file has several')
    .option('--name <cluster>', "the cluster's name; by default the pool's")
    .addOption(new Option('--purpose <purpose>', 'store (the default) or cache').choices(['store', 'cache']))
    .addOption(
      new Option('--key-bytes <sign>', 'signed if twemproxy runs on x86, unsigned on Linux for Arm').choices([
        'signed',
        'unsigned',
      ]),
    )
    .option('--accept-strays', 'go on although many keys are not where the file puts them')
    .option('--password-from <source>', "env:NAME or file:NAME on the coordinator, for every node's password")
    .option('--dry-run', 'only show the preview')
    .option('-y, --yes', 'do not ask')
    .action(
      withCli(async (cli, file: string, options: ImportOptions) =>
        (await import('../import/import-twemproxy.ts')).importTwemproxy(cli, file, options),
      ),
    );
}
