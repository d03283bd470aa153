import { acceptableFailures, type Check, SlotwiseError, type UpdateNode } from '@slotwise/protocol';
import type { Command } from 'commander';
import type { Cli } from './define-command.ts';
import { listOf, repeatable } from './option-values.ts';
import type { Lines } from './terminal.ts';

export interface AcceptOptions {
  accept?: string[];
}

export const withAcceptOption = (command: Command): Command =>
  command.option(
    '--accept <checks>',
    'go ahead although these checks fail, such as outside-clients',
    repeatable(listOf),
  );

/** The checks that did not pass, and how to accept those that failed. */
export function checkLines(checks: Check[] = []): Lines {
  const acceptable = acceptableFailures({ checks });
  return [
    ...checks
      .filter(({ verdict }) => verdict !== 'pass')
      .flatMap(({ verdict, accepted, message }) =>
        `${verdict === 'fail' ? 'Failed' : accepted ? 'Accepted' : 'Warning'}: ${message}`.split('\n'),
      ),
    acceptable.length > 0 && `To take the risk and go ahead, give --accept ${acceptable.join(',')}`,
  ];
}

/** Only such an update can be checked beforehand, since any other may change the primary that replicas are compared with. */
export const changesOnlyReplicas = ({ replicas, ...others }: UpdateNode): boolean =>
  Boolean(replicas) && Object.values(others).every((value) => value === undefined);

export async function checkUpdates(
  { api }: Cli,
  name: string,
  updates: { id: string; body: UpdateNode }[],
  accept: string[] | undefined,
): Promise<Check[]> {
  const found: Check[] = [];
  for (const { id, body } of updates.filter(({ body }) => changesOnlyReplicas(body))) {
    found.push(...(await api.checkReplicas({ name, id, body: { replicas: body.replicas!, accept } })).checks);
  }
  return found;
}

export function assertNoneFailed(checks: Check[]): void {
  if (checks.some(({ verdict }) => verdict === 'fail'))
    throw new SlotwiseError('check-failed', 'A check failed, so nothing was changed.');
}

/** Shows what speaks against a change before it is made, and throws if a check failed. At a terminal, a warning asks. */
export async function reviewChecks({ out }: Cli, checks: Check[], options: { yes?: boolean }) {
  if (checks.length === 0) return;
  out.note(...checkLines(checks));
  assertNoneFailed(checks);
  if (process.stdin.isTTY) await out.confirm('Go ahead?', options);
}
