import { readdirSync, readFileSync } from 'node:fs';
import { request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { join } from 'node:path';
import { followCluster } from '@slotwise/protocol';

/**
 * One raw request, with the admin token unless `token` is given (null for none). A body that is not a string goes as
 * JSON. Other options are those of `http.request`.
 */
export function send(coordinator, method, path, { token = coordinator.token, body, headers, ...options } = {}) {
  const all = {
    ...(token && { authorization: `Bearer ${token}` }),
    ...(body !== undefined && { 'content-type': 'application/json' }),
    ...headers,
  };
  const target = { host: '127.0.0.1', port: coordinator.port, method, path, headers: all, agent: false, ...options };
  return new Promise((resolve, reject) => {
    (options.ca ? httpsRequest : httpRequest)(target, async (reply) => {
      const isStream = reply.headers['content-type'] === 'text/event-stream';
      const text = isStream ? (reply.destroy(), '') : Buffer.concat(await reply.toArray()).toString();
      const json = /json/.test(reply.headers['content-type']) && text ? JSON.parse(text) : undefined;
      resolve({ status: reply.statusCode, headers: reply.headers, text, json });
    })
      .on('error', reject)
      .end(typeof body === 'string' ? body : JSON.stringify(body));
  });
}

/** Gathers a cluster's events. `ended` settles when the stream ends cleanly. */
export function watch(endpoint, name) {
  const seen = { maps: [], migrations: [] };
  const stop = new AbortController();
  const listeners = { map: (map) => seen.maps.push(map), migration: (migration) => seen.migrations.push(migration) };
  const ended = followCluster(endpoint, name, listeners, stop.signal);
  ended.catch(() => {});
  return { ...seen, ended, stop: () => stop.abort() };
}

/** Every byte in the coordinator's data folder, as text. */
export const filesOf = ({ dir }) =>
  readdirSync(dir)
    .map((file) => readFileSync(join(dir, file), 'latin1'))
    .join('');
