import { SlotwiseError } from '@slotwise/protocol';
import { propagate, replicate, replicationOf } from './replication.ts';
import { KEY_COUNT } from './keys.ts';

const copyUsers = (users) => new Map(Array.from(users, ([name, user]) => [name, { ...user }]));

/** A Redis server as far as the controller can tell. Each of its few keys holds a number. */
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
  /** Its `masteruser`. */
  login = '';
  /** Until this time after a start, it shows no data. */
  loadingUntil = 0;
  /** How many writes it has run since it started. */
  writes = 0;
  position;
  /** How often it has saved its users since it started. */
  saves = 0;
  hasWriteBlock = false;
  users = new Map();
  /** The stored map, with the `storedOn` and `released` of its copy. */
  stored;
  /** By key. A missing key is 0. */
  values = new Array(KEY_COUNT).fill(0);
  /** How often a client has changed each key, which is what a mover's tracking tells. */
  changes = new Array(KEY_COUNT).fill(0);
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
  /** What it would start with. */
  disk = this.data();
  /** It keeps an AOF that has every write. */
  hasLog = false;
  #savedUsers = new Map();
  /** The `replicaof` and `masteruser` lines of its configuration file. */
  #savedSource;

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

  get isLoading() {
    return this.loop.time < this.loadingUntil;
  }

  data() {
    return { values: [...this.values], stored: this.stored, position: this.position };
  }

  /** Increments the position. A client does so even where there is none. */
  count(mayCreate = false) {
    if (this.replicaOf || !(this.position || mayCreate)) return;
    this.writes++;
    this.position = { ...this.position, count: (this.position?.count ?? 0) + 1 };
  }

  vitals() {
    const { runId, promotionId, replicaOf } = this;
    const keys =
      this.values.reduce((count, value) => (value ? count + 1 : count), 0) +
      Boolean(this.stored) +
      Boolean(this.position);
    const replication = replicationOf(this);
    return { runId, promotionId, replicaOf, replication, keys, justStartedEmpty: false, latencyMs: 0, info: {} };
  }

  observe() {
    if (this.isLoading)
      return Object.assign(new SlotwiseError('node-unreachable', 'It is loading.'), { reply: 'LOADING' });
    const { map, storedOn, released } = this.stored ?? {};
    const head = map && { clusterId: map.clusterId, version: map.version, name: map.name, storedOn, released };
    const seen = this.vitals();
    seen.head = head;
    seen.position = this.position;
    seen.ownKeys = Boolean(this.stored) + Boolean(this.position);
    seen.writes = this.writes;
    // The operator's own users are not modelled.
    seen.acl = { users: [], runId: this.runId, saves: this.saves, savedWith: 'ACL SAVE' };
    seen.hasWriteBlock = this.hasWriteBlock;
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
      case 'block-writes':
      case 'unblock-writes':
        return (this.hasWriteBlock = effect.type === 'block-writes');
      case 'store-map':
        if (this.replicaOf || this.stored?.map.version >= effect.version) return;
        this.stored = { map: parseMap(effect.text), storedOn: node, released: effect.released };
        this.count();
        return propagate(this);
      case 'unsave-users':
        for (const name of effect.users) Object.assign(users.get(name) ?? {}, { active: false });
        return this.saveUsers();
      case 'set-replication-login':
        return void (this.login = effect.user);
      case 'begin-reign':
        if (this.replicaOf || (this.position?.reign && this.position.reign.runId !== effect.after))
          return new Error('The reign was refused.');
        this.position = { count: this.position?.count ?? 0, reign: effect.reign };
        return propagate(this);
      case 'advance-position':
        this.count();
        return propagate(this);
      default:
        throw new Error(`The model server does not know the effect ${effect.type}.`);
    }
  }

  unblock(users) {
    this.blocked = this.blocked.filter(({ user }) => !users.includes(user));
  }

  save() {
    if (this.stored) this.disk = this.data();
  }

  saveUsers() {
    this.saves++;
    this.#savedUsers = copyUsers(this.users);
  }

  /** CONFIG REWRITE. A replica starts as one from then on, even after it has been promoted. */
  saveConfiguration() {
    this.saveUsers();
    this.#savedSource = this.source && { port: this.source.port, user: this.login };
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
    if (this.hasLog) this.save();
    this.source = undefined;
    this.up = this.hasWriteBlock = false;
    this.closeConnections();
  }

  /** Starts from its disk and its saved configuration. */
  start(world) {
    Object.assign(this, { up: true, runId: this.loop.hex(), promotionId: '', writes: 0, saves: 0, login: '' });
    Object.assign(this, { replicationId: this.loop.hex(), offset: 0, source: undefined, replicaOf: undefined });
    this.loadUsers();
    this.rollBack();
    if (this.#savedSource) replicate(world, this, { ...this.#savedSource });
  }

  rollBack() {
    Object.assign(this, this.disk, { values: [...this.disk.values] });
  }
}
