import type { AclChanges, SaveCommand, SealStep, Unsealing } from '../model/seal.ts';
import { COORDINATOR_USER, NOTES_USER } from '../model/user-names.ts';
import { loginOf } from './acl.ts';
import { readOtherClients, unblockClients } from './clients.ts';
import { type Connection, ignoreRefusal } from './connection.ts';

export async function changeUsers(admin: Connection, { setUsers, deleteUsers }: AclChanges): Promise<void> {
  // One at a time, so that `default` is never switched off after its replacement was refused.
  for (const rules of setUsers) await admin.call('ACL', 'SETUSER', ...rules);
  if (deleteUsers.length > 0) await admin.call('ACL', 'DELUSER', ...deleteUsers);
}

export async function repeatSave(admin: Connection, save: SaveCommand | undefined): Promise<void> {
  if (save === 'ACL SAVE') await admin.call('ACL', 'SAVE').catch(ignoreRefusal);
  if (save === 'CONFIG REWRITE') await admin.call('CONFIG', 'REWRITE').catch(ignoreRefusal);
}

/** Once this returns, no client of a sealed user reaches data. Redis itself closes the subscribers that lose a channel. */
export async function applySeal(admin: Connection, step: SealStep): Promise<void> {
  if (step.isNeeded) {
    await admin.call('ACL', 'SETUSER', COORDINATOR_USER, '~*', '&*', '+@all');
    await changeUsers(admin, step);
  }
  await repeatSave(admin, step.save);
  if (step.closeDefault) {
    // Replicas and Sentinels use no keys, and closing their connections would only set off a failover.
    const closing = (await readOtherClients(admin)).filter(
      ({ user, activity }) => user === 'default' && activity !== 'replica' && activity !== 'sentinel',
    );
    // A new connection is listed as `default` until it signs in, which it may have done by now.
    await Promise.all(closing.map(({ id }) => admin.call('CLIENT', 'KILL', 'ID', id, 'USER', 'default')));
  }
  await unblockClients(
    admin,
    ({ user, db }) => step.sealedUsers.includes(user) && (step.databases?.includes(Number(db)) ?? true),
  );
}

/** Gives a server's users back what they had, and ends the connection, whose user it deletes. */
export async function applyUnseal(admin: Connection, changes: Unsealing): Promise<void> {
  await changeUsers(admin, changes);
  // The login may lack the right to save, so the rights that were given back are saved before the coordinator's users go.
  await repeatSave(admin, changes.save);
  const termUser = await admin.whoAmI();
  await admin.call('AUTH', loginOf(admin), admin.address.password ?? '');
  await admin.call('ACL', 'DELUSER', COORDINATOR_USER, NOTES_USER, termUser);
  await repeatSave(admin, changes.save).finally(() => admin.closed());
}
