// The controller's port to real servers.
import { messageOf } from '@slotwise/protocol';
import type { Logger } from 'pino';
import { addressOf } from '../model/address.ts';
import type { ServerEffect, Servers, ServerSession } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { applySeal, applyUnseal, changeUsers, repeatSave } from './apply-seal.ts';
import { endPsyncLinks, listClients } from './clients.ts';
import { type Connection, ignoreRefusal } from './connection.ts';
import { despiteSettings } from './despite-settings.ts';
import { observe } from './observe.ts';
import { inOneWrite } from './one-write.ts';
import { advancePosition, beginReign } from './position.ts';
import { probePort } from './probe-port.ts';
import { readReplicaSettings, setReplicationLogin } from './replicate.ts';
import { askSentinels, listenToSentinels } from './sentinel.ts';
import { readUse } from './server-use.ts';
import { becomeUser, signOut } from './sign-in.ts';
import { OUR_KEYS } from './key-list.ts';
import { stampDatabases } from './stamps.ts';
import { storeMap } from './stored-map.ts';
import * as users from './users.ts';
import { readReplication, readVitals } from './vitals.ts';
import { setWriteBlock } from './write-block.ts';

function apply(admin: Connection, effect: ServerEffect, log: Logger): Promise<unknown> {
  switch (effect.type) {
    case 'create-data-user':
      return users.createDataUser(admin, effect.user, effect.passwords);
    case 'allow-bookkeeping':
      return users.allowBookkeeping(admin, effect.user);
    case 'create-observer':
      return users.createObserver(admin, effect.user, effect.passwords);
    case 'create-worker-user':
      return users.createWorkerUser(admin, effect.user, effect.passwords);
    case 'create-replica-user':
      return users.createReplicaUser(admin, effect.user, effect.passwords);
    case 'unsave-users':
      return Promise.all([
        ...effect.users.map((user) => admin.call('ACL', 'SETUSER', user, 'off')),
        repeatSave(admin, effect.save),
      ]);
    case 'set-replication-login':
      return setReplicationLogin(admin, effect);
    case 'begin-reign':
      return beginReign(admin, effect);
    case 'advance-position':
      return advancePosition(admin);
    case 'stamp-databases':
      // A server that refuses it is asked again at its next check.
      return despiteSettings(admin, () => stampDatabases(admin, effect.databases)).catch(ignoreRefusal);
    case 'set-passwords':
      return Promise.all(effect.users.map((user) => users.setPasswords(admin, user, effect.passwords)));
    case 'retire-users':
      return users.retireUsers(admin, effect.users);
    case 'delete-users':
      return users.deleteUsers(admin, effect.users);
    case 'delete-unused-users':
      return users.deleteUnusedUsers(admin, effect.users);
    case 'store-map':
      return storeMap(admin, effect).catch((error) =>
        log.warn({ node: admin.node }, `Map not stored on a node. ${messageOf(error)}`),
      );
    case 'seal':
      return applySeal(admin, effect.step);
    case 'unseal':
      return applyUnseal(admin, effect.changes);
    case 'change-users':
      return changeUsers(admin, effect.changes);
    case 'end-psync-links':
      return endPsyncLinks(admin, effect.users);
    case 'block-writes':
    case 'unblock-writes':
      return setWriteBlock(admin, effect.type === 'block-writes');
    case 'delete-reserved-keys':
      return Promise.all(effect.databases.map((db) => admin.in(db).call('DEL', ...OUR_KEYS)));
    case 'sign-out':
      return signOut(admin);
  }
}

const sessionOn = (admin: Connection, log: Logger): ServerSession => ({
  readReplication: () => readReplication(admin),
  readReplicaSettings: () => readReplicaSettings(admin),
  readVitals: (listed = [0]) => readVitals(admin, listed),
  observe: (listed = [0]) => observe(admin, listed),
  readUse: () => readUse(admin),
  signInAs: (user) => becomeUser(admin, user),
  readActiveUsers: async (withinMs) =>
    // The server counts in whole seconds.
    (await listClients(admin)).filter(({ idle }) => Number(idle) <= Math.ceil(withinMs / 1000)).map(({ user }) => user),
  async apply(effects) {
    const [, listed] = await inOneWrite(admin, () => [
      Promise.all(effects.map((effect) => apply(admin, effect, log))),
      effects.some(({ type }) => type === 'retire-users') ? users.listUsers(admin) : undefined,
    ]);
    return listed;
  },
});

export function redisServers(admins: Admins, log: Logger): Servers {
  const sessions = new WeakMap<Connection, ServerSession>();
  return {
    async connect(server) {
      const admin = await admins.get(server);
      if (!sessions.has(admin)) sessions.set(admin, sessionOn(admin, log));
      return sessions.get(admin)!;
    },
    probePort: (server) => probePort(addressOf(server)),
    listenToSentinels: (sentinel, onFailover) => listenToSentinels(admins, sentinel, onFailover),
    askSentinels: (server, sentinel) => askSentinels(admins, server, sentinel),
  };
}
