import { CoordinatorProcess } from '@slotwise/cli/sandbox';
import { createApiClient } from '@slotwise/protocol';
import { PostgresProcess } from './postgres.ts';
import { Relay } from './relay.ts';
import { until } from './until.ts';

/** Coordinators that share one PostgreSQL database. Each has an `api` of its own, and reaches the database through a `relay`. */
export class Standbys {
  coordinators = [];

  /** The first coordinator leads. A `postgres` that is given is shared with others, and left running. */
  static async start({ coordinators: count, postgres, ...options }) {
    const standbys = Object.assign(new Standbys(), { options, ownsPostgres: !postgres });
    standbys.postgres = postgres ?? (await new PostgresProcess().start());
    standbys.database = await standbys.postgres.createDatabase();
    for (let made = 0; made < count; made++) await standbys.add();
    return standbys;
  }

  /** `direct` leaves the relay out of the way, for measuring. */
  async add({ direct, ...options } = this.options) {
    const relay = await Relay.start(this.postgres.port);
    const env = {
      SLOTWISE_DATABASE: this.postgres.urlOf(this.database, direct ? undefined : relay.port),
      ...options.env,
    };
    const coordinator = new CoordinatorProcess({ token: this.coordinators[0]?.token, ...options, env });
    this.coordinators.push(Object.assign(coordinator, { relay }));
    await coordinator.start();
    return Object.assign(coordinator, { api: createApiClient({ url: coordinator.url, token: coordinator.token }) });
  }

  /** The coordinator that the database names as the leader, once there is one and it is not `former`. */
  leader(former) {
    const ask = 'SELECT url FROM coordinators, leadership WHERE id = holder';
    return until('a coordinator to lead', async () => {
      const [{ url }] = await this.postgres.query(this.database, ask);
      return this.coordinators.find((each) => each.url === url && each.running && each !== former);
    });
  }

  async stop() {
    await Promise.all(this.coordinators.flatMap((coordinator) => [coordinator.stop(), coordinator.relay.stop()]));
    if (this.ownsPostgres) await this.postgres.stop();
  }
}
