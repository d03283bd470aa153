import { randomBytes } from 'node:crypto';
import { COORDINATOR_USER, OPERATOR_USER, passwordRule } from '../model/user-names.ts';
import type { Address } from '../model/address.ts';
import { Connection, ignoreRefusal, ReplyError } from './connection.ts';

/**
 * Makes this connection the coordinator's own user, whom the seal leaves alone. The user is switched off again at
 * once, which does not affect open connections, so it has no password to keep, leak or rotate.
 */
export async function becomeCoordinator(admin: Connection): Promise<void> {
  const password = randomBytes(24).toString('hex');
  await Promise.all([
    admin.call('ACL', 'SETUSER', COORDINATOR_USER, 'on', passwordRule(password), '~*', '&*', '+@all'),
    admin.call('AUTH', COORDINATOR_USER, password),
    admin.call('ACL', 'SETUSER', COORDINATOR_USER, 'off', 'resetpass'),
  ]);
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
    if (users?.some((line) => line.startsWith(`user ${COORDINATOR_USER} `))) await becomeCoordinator(connection);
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
    return openAs(node, address, OPERATOR_USER);
  }
}
