import { randomBytes } from 'node:crypto';
import { COORDINATOR_USER, OPERATOR_USER, passwordRule } from '../model/user-names.ts';
import type { Address } from '../model/address.ts';
import { Connection, ignoreRefusal, ReplyError } from './connection.ts';

/**
 * Makes this connection a user of our own with all rights, whom the seal leaves alone. The user is switched off again
 * at once, which does not affect open connections, so it has no password to keep, leak or rotate.
 */
export async function becomeUser(admin: Connection, user: string): Promise<void> {
  const password = randomBytes(24).toString('hex');
  await Promise.all([
    admin.call('ACL', 'SETUSER', user, 'on', passwordRule(password), '~*', '&*', '+@all'),
    admin.call('AUTH', user, password),
    admin.call('ACL', 'SETUSER', user, 'off', 'resetpass'),
  ]);
}

/** Deletes the user that the connection has become, and resolves once that has closed it. */
export async function signOut(admin: Connection): Promise<void> {
  await admin.call('ACL', 'DELUSER', await admin.whoAmI());
  await admin.closed();
}

async function openAs(node: string, address: Address, username = address.username): Promise<Connection> {
  const connection = await Connection.open(node, { ...address, username });
  try {
    // Unlike CLIENT SETNAME, HELLO needs no right. Where the server wants a password, it fails with NOAUTH.
    const hello = await connection.call<string[]>('HELLO', 2, 'SETNAME', COORDINATOR_USER).catch((error) => {
      if (isAuthFailure(error)) throw error;
      return ignoreRefusal(error);
    });
    const users = hello?.includes('sentinel')
      ? []
      : await connection.call<string[]>('ACL', 'LIST').catch(ignoreRefusal);
    if (users?.some((line) => line.startsWith(`user ${COORDINATOR_USER} `)))
      await becomeUser(connection, COORDINATOR_USER);
    return connection;
  } catch (error) {
    connection.close();
    throw error;
  }
}

const isAuthFailure = (error: unknown) => error instanceof ReplyError && error.code === 'node-auth-failed';

/** Opens a connection with the operator's credentials that has the rights which the coordinator needs, sealed or not. */
export async function signIn(node: string, address: Address): Promise<Connection> {
  try {
    return await openAs(node, address);
  } catch (error) {
    if (!isAuthFailure(error) || (address.username ?? 'default') !== 'default') throw error;
    const connection = await openAs(node, address, OPERATOR_USER);
    // This fails too, and so shows in ACL LOG that the refusal of `default` was not an application's.
    if (address.username ?? address.password) connection.call('AUTH', COORDINATOR_USER, '').catch(() => {});
    return connection;
  }
}
