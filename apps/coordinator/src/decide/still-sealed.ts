import type { MigrationReport } from '@slotwise/protocol';
import type { Cluster } from '../model/records.ts';
import type { SealedServer } from '../model/seal.ts';
import { COORDINATOR_USER, OPERATOR_USER } from '../model/user-names.ts';
import { rulesFor } from './seal.ts';

/** Quotes an argument as redis-cli reads it at its prompt. */
const quoted = (word: string) => (/^[^\s"'\\]+$/.test(word) ? word : `"${word.replace(/["\\]/g, '\\$&')}"`);

const commandsToOpen = ({ formerRights, defaultSwitchedOff }: SealedServer): string[] =>
  [
    ...formerRights.map((rights) => ['SETUSER', rights.user, ...rulesFor(rights)]),
    ...(defaultSwitchedOff ? [['SETUSER', 'default', 'on']] : []),
    ['DELUSER', COORDINATOR_USER, OPERATOR_USER],
  ].map((words) => ['ACL', ...words.map(quoted)].join(' '));

/** The servers of a plan's nodes that have left the cluster sealed, replicas included, each with the Redis commands that open it. */
export function stillSealed({ seal, nodes }: Cluster, planned: { id: string }[]): MigrationReport['stillSealed'] {
  const left = new Set(planned.map(({ id }) => id));
  for (const { id } of nodes) left.delete(id);
  const servers = seal?.servers.filter(({ id }) => left.has(id)) ?? [];
  return servers.map((server) => ({
    node: server.id,
    address: server.address,
    signInAs: server.defaultSwitchedOff ? OPERATOR_USER : undefined,
    commands: commandsToOpen(server),
  }));
}
