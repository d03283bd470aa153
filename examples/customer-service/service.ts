import type { connect } from '@slotwise/client';
import Database from 'better-sqlite3';
import Fastify from 'fastify';

type Cache = Awaited<ReturnType<typeof connect>>;

/** A customer service that reads through a Slotwise cluster to its database, and counts the queries that get there. */
export function customerService(cache: Cache, customers: number) {
  const database = new Database(':memory:');
  database.exec('CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL)');
  const insert = database.prepare('INSERT INTO customers VALUES (?, ?)');
  for (let id = 0; id < customers; id++) insert.run(id, `Customer ${id}`);
  const select = database.prepare<[number], object>('SELECT id, name FROM customers WHERE id = ?');

  const load = { queries: 0 };
  const app = Fastify();
  const schema = { params: { type: 'object', properties: { id: { type: 'integer' } } } };

  app.get<{ Params: { id: number } }>('/customers/:id', { schema }, async ({ params: { id } }, reply) => {
    const fromDatabase = () => {
      load.queries++;
      const customer = select.get(id);
      return customer && JSON.stringify(customer);
    };
    const json = await cache.fetch(`customer:${id}`, fromDatabase, { ttl: 3600 });
    return json === null ? reply.callNotFound() : reply.type('application/json').send(json);
  });

  return { app, load };
}
