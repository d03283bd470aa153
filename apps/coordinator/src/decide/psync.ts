// Who may use PSYNC on a node whose writes wait. Redis counts any replica towards a WAIT, also one that Slotwise could never
// promote. A replica that is refused PSYNC falls back to SYNC, which does not tell it its offset. It then confirms a write
// only after as many more bytes as the primary had ever sent before that SYNC.
import { type AclUser, type Permissions, selectorRule } from '../model/acl.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { wantsReplicatedWrites } from '../model/replicas.ts';
import type { ServerAcl } from '../model/seal.ts';
import { hasNotes, hasSeal, notesOf, notesRules } from '../model/server-notes.ts';
import type { Observation, ReplicaSettings, ServerEffect } from '../model/servers.ts';
import { clusterUserPrefix, COORDINATOR_USER, NOTES_USER, OPERATOR_USER, USER_PREFIX } from '../model/user-names.ts';
import { applying, type ServerAction } from './actions.ts';
import { needsOperatorToSave, saveToRepeat } from './saves.ts';

type Command = 'psync' | 'sync';

/** The ACL categories that have both commands. */
const CATEGORIES = ['@all', '@admin', '@slow', '@dangerous'];

function allows(rules: string[], command: Command): boolean {
  const last = rules.findLast((rule) => rule.slice(1) === command || CATEGORIES.includes(rule.slice(1)));
  return last?.startsWith('+') ?? false;
}

const mayRun = (user: AclUser, command: Command) =>
  [user, ...user.selectors].some(({ commands }) => allows(commands, command));

/** Command rules that allow or deny a command. Taking out the opposite rule first restores them as the operator wrote them. */
function withRule(rules: string[], sign: '+' | '-', command: Command): string[] {
  const rest = rules.filter((rule) => rule !== `${sign === '+' ? '-' : '+'}${command}`);
  return allows(rest, command) === (sign === '+') ? rest : [...rest, `${sign}${command}`];
}

/** The arguments of the ACL SETUSER that gives a user these commands, and changes those of its selectors. */
function userRules({ name, selectors }: AclUser, commands: string[], change: (rules: string[]) => string[]): string[] {
  const changed = (selector: Permissions) => selectorRule({ ...selector, commands: change(selector.commands) });
  return [name, ...commands, 'clearselectors', ...selectors.map(changed)];
}

const changeUsers = (setUsers: string[][], deleteUsers: string[] = []): ServerEffect => ({
  type: 'change-users',
  changes: { setUsers, deleteUsers },
});

function denyPsync(clusterId: string, acl: ServerAcl): ServerAction[] {
  const isOurs = ({ name }: AclUser) => name.startsWith(clusterUserPrefix(clusterId)) || name === COORDINATOR_USER;
  const users = acl.users.filter((user) => !isOurs(user) && mayRun(user, 'psync'));
  const notes = notesOf(acl);
  const names = users.map(({ name }) => name);
  const stillLinked = [...notes.stillLinked, ...names];
  if (stillLinked.length === 0) return [];

  const lackingSync = users.filter((user) => !mayRun(user, 'sync'));
  const lostPsync = [...notes.lostPsync, ...names];
  const gotSync = [...notes.gotSync, ...lackingSync.map(({ name }) => name)];
  const deny = (rules: string[]) => withRule(rules, '-', 'psync');
  const denials = users.map((user) =>
    userRules(user, [...deny(user.commands), ...(lackingSync.includes(user) ? ['+sync'] : [])], deny),
  );
  // A link by SYNC soon looks like any other, so each user's links are ended once, and the notes say whose still must be.
  return [
    changeUsers([notesRules({ ...notes, lostPsync, gotSync, stillLinked }), ...denials]),
    { type: 'end-psync-links', users: stillLinked } satisfies ServerEffect,
    changeUsers([notesRules({ ...notes, lostPsync, gotSync, stillLinked: [] })]),
  ].flatMap((effect) => applying([effect]));
}

/** The arguments of each ACL SETUSER that it takes to give a server's users PSYNC back. */
export function rulesToRestorePsync(acl: ServerAcl): string[][] {
  const notes = notesOf(acl);
  if (notes.lostPsync.length === 0) return [];
  const restorations = acl.users.flatMap((user) => {
    // The seal copies the commands of `default` to the user that takes its place.
    const names = user.name === OPERATOR_USER ? [user.name, 'default'] : [user.name];
    const isIn = (list: string[]) => names.some((name) => list.includes(name));
    if (!isIn(notes.lostPsync)) return [];
    const commands = withRule(isIn(notes.gotSync) ? withRule(user.commands, '-', 'sync') : user.commands, '+', 'psync');
    return [userRules(user, commands, (rules) => rules.filter((rule) => rule !== '-psync'))];
  });
  return [...restorations, notesRules({ ...notes, lostPsync: [], gotSync: [], stillLinked: [] })];
}

/** The steps that give PSYNC back on a server where no write waits. */
export function restorePsync(acl: ServerAcl): ServerAction[] {
  const rules = hasNotes(acl) ? rulesToRestorePsync(acl) : [];
  if (rules.length === 0) return [];
  const needsNotes = hasSeal(acl) || saveToRepeat(acl) !== undefined || needsOperatorToSave(acl);
  return applying([changeUsers(rules, needsNotes ? [] : [NOTES_USER])]);
}

/**
 * The steps for a node's primary, or none. PSYNC is taken once writes wait, by when the managed replicas have logins of
 * ours. It is not given back while they only pause for a lost replica, since each change costs the others a full copy.
 */
export function decidePsync(cluster: Cluster, node: ClusterNode, acl: ServerAcl): ServerAction[] {
  if (node.waitsForReplica) return denyPsync(cluster.id, acl);
  return wantsReplicatedWrites(cluster, node) ? [] : restorePsync(acl);
}

/**
 * Whether a replica that follows with a login of its own may have come by SYNC. It would later ask PSYNC for an offset that it
 * has counted from zero, and the primary grants that if its backlog reaches so far. So it must stop, and copy everything again.
 */
export function mayHaveWrongOffset(
  node: ClusterNode,
  replica: Observation & ReplicaSettings,
  primary: Observation | undefined,
): boolean {
  if (!replica.replicaOf || replica.user.startsWith(USER_PREFIX)) return false;
  return node.waitsForReplica === true || /rejected_calls=[1-9]/.test(primary?.info.cmdstat_psync ?? '');
}
