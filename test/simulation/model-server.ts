import { propagate, replicationOf } from './replication.ts';
import { SLOT_COUNT } from './slot-count.ts';

const [NEW_LOGIN_MS, FOUND_DOWN_MS] = [1000, 2000];

const copyUsers = (users) => new Map(Array.from(users, ([name, user]) => [name, { ...user }]));

/** A Redis server as far as the controller can tell. It has one key in each slot, holding a number. */
export class ModelServer {
  up = true;
  /** Until this time, nothing passes between it and a coordinator. Clients still reach it. */
  cutOffUntil = 0;
  promotionId = '';
  replicaOf;
  offset = 0;
  /** Its own replicas' connections, and the WAITs for them. */
  links = [];
  waiting = [];
  /** Until this time, nothing passes between it and its primary. */
  replicationCutUntil = 0;
  /** What its primary sends takes this much longer to arrive. */
  lagMs = 0;
  aclSaves = 0;
  users = new Map();
  /** The stored map, with the `storedOn` and `released` of its copy. */
  stored;
  /** By slot. A missing key is 0. */
  values = new Array(SLOT_COUNT).fill(0);
  /** How often a client has changed each key, which is what a mover's tracking tells. */
  changes = new Array(SLOT_COUNT).fill(0);
  /** Writes that wait in a blocking command. Retiring their user does not release them. */
  blocked = [];
  /** Rises whenever the server closes all its connections. */
  generation = 0;
  /** Another server has taken its place, or its keys were replaced, and the coordinator is yet to find out. */
  hasUnnoticedLoss = false;
  /** The coordinator has given its slots or its place to another server, and may not be able to reach it. */
  isFailedOver = false;
  /** The latest term whose leader has done work here. */
  latestTerm = 0;
  #snapshot = { values: [...this.values] };
  /** When it was last killed, and when its users had been saved before that. */
  #death = { at: 0, savedAt: -Infinity };
  /** It is a replica that has signed in to a restarted primary with a saved login, and copies what that came back with. */
  copiesRestartedPrimary = false;
  #savedUsers = new Map();
  #savedUsersAt = -Infinity;

  constructor(loop, port) {
    this.loop = loop;
    this.url = `redis://server:${port}`;
    this.port = port;
    this.runId = loop.hex();
    this.replicationId = loop.hex();
  }

  /** Changes whenever it may have lost keys. */
  get identity() {
    return `${this.runId} ${this.promotionId} ${this.replicaOf}`;
  }

  vitals() {
    const { runId, promotionId, replicaOf } = this;
    const keys = this.values.reduce((count, value) => (value ? count + 1 : count), this.stored ? 1 : 0);
    const replication = replicationOf(this);
    return { runId, promotionId, replicaOf, replication, keys, justStartedEmpty: false, latencyMs: 0, info: {} };
  }

  observe() {
    const { map, storedOn, released } = this.stored ?? {};
    const head = map && { clusterId: map.clusterId, version: map.version, name: map.name, storedOn, released };
    const seen = this.vitals();
    seen.head = head;
    seen.aclSaves = this.aclSaves;
    seen.users = this.listUsers();
    return seen;
  }

  listUsers() {
    const users = [];
    this.users.forEach(({ active, passwords }, name) => users.push({ name, active, enabled: active, passwords }));
    return users;
  }

  /** Applies one of the controller's effects. Releasing blocked clients is a request of its own: see `unblock`. */
  apply(effect, node, parseMap) {
    const { users } = this;
    switch (effect.type) {
      case 'create-data-user':
      case 'create-observer':
      case 'create-worker-user':
      case 'create-replica-user':
        return users.set(effect.user, { active: true, passwords: effect.passwords });
      case 'allow-bookkeeping':
        return;
      case 'set-passwords':
        return effect.users.forEach((name) => users.set(name, { ...users.get(name), passwords: effect.passwords }));
      case 'retire-users':
        return effect.users.forEach((name) => users.set(name, { active: false, passwords: [] }));
      case 'delete-unused-users':
        return this.apply({
          type: 'delete-users',
          users: effect.users.filter((name) => !this.links.some(({ user }) => user === name)),
        });
      case 'delete-users':
        this.unblock(effect.users);
        return effect.users.forEach((name) => users.delete(name));
      case 'store-map':
        if (this.replicaOf || this.stored?.map.version >= effect.version) return;
        this.stored = { map: parseMap(effect.text), storedOn: node, released: effect.released };
        return propagate(this);
      default:
        throw new Error(`The model server does not know the effect ${effect.type}.`);
    }
  }

  unblock(users) {
    this.blocked = this.blocked.filter(({ user }) => !users.includes(user));
  }

  save() {
    if (this.stored) this.#snapshot = { values: [...this.values], stored: this.stored };
  }

  saveUsers() {
    this.aclSaves++;
    this.#savedUsersAt = this.loop.time;
    this.#savedUsers = copyUsers(this.users);
  }

  /** ACL LOAD. */
  loadUsers() {
    this.users = copyUsers(this.#savedUsers);
    for (const user of this.users.values()) user.revived = true;
    this.closeConnections();
  }

  closeConnections() {
    this.generation++;
    this.waiting = [];
    this.blocked = [];
  }

  kill() {
    this.#death = { at: this.loop.time, savedAt: this.#savedUsersAt };
    this.source = undefined;
    this.up = false;
    this.closeConnections();
  }

  /**
   * Whether it was killed before the coordinator could replace a replica's login that had been saved. A replica that is
   * out of reach keeps its login until it is found to be down.
   */
  diedJustAfterSave(replica) {
    const { at, savedAt } = this.#death;
    return at - savedAt < (replica.cutOffUntil > savedAt ? FOUND_DOWN_MS : NEW_LOGIN_MS);
  }

  /** Starts from its last snapshot and its saved users. */
  start() {
    Object.assign(this, { up: true, runId: this.loop.hex(), promotionId: '', aclSaves: 0 });
    Object.assign(this, { replicationId: this.loop.hex(), offset: 0, source: undefined, replicaOf: undefined });
    this.loadUsers();
    this.rollBack();
  }

  rollBack() {
    this.values = [...this.#snapshot.values];
    this.stored = this.#snapshot.stored;
  }
}
