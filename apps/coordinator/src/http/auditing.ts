import { type Route, type RouteName, routes } from '@slotwise/protocol';
import type { FastifyRequest } from 'fastify';
import type { Coordinator } from '../coordinator.ts';

const CHANGES_NOTHING: RouteName[] = ['createPlan', 'compareStrategies', 'compareCredentials', 'reportClient'];
const SECRET_FIELD = /^(token|password|database)$/;
const ADDRESS_FIELD = /^(urls?|advertise)$/;

/** Every change is audited, and so is handing out the nodes' credentials in a backup. */
export const isAudited = (name: RouteName): boolean =>
  name === 'getBackup' || ((routes[name] as Route).method !== 'GET' && !CHANGES_NOTHING.includes(name));

function withoutSecrets(value: unknown, field = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutSecrets(item, field));
  if (typeof value === 'string' && ADDRESS_FIELD.test(field)) return value.replace(/^\s*([a-z]+:\/\/)?.*@/is, '$1');
  if (typeof value !== 'object' || value === null) return value;
  const open = Object.entries(value).filter(([name]) => !SECRET_FIELD.test(name));
  return Object.fromEntries(open.map(([name, item]) => [name, withoutSecrets(item, name)]));
}

/** Records a request that succeeded. The change stands either way, so a failure here is logged and not answered. */
export function audit(
  coordinator: Coordinator,
  action: RouteName,
  request: FastifyRequest,
  { query, body, answer }: Partial<Record<'query' | 'body' | 'answer', unknown>>,
): void {
  const { name, ...params } = request.params as Record<string, string>;
  const { id, summary, cluster, name: madeName } = (answer ?? {}) as Record<string, string | undefined>;
  const made = action === 'createToken' || action === 'startMigration' ? { id, summary } : {};
  const facts = withoutSecrets({ ...made, ...params, ...(query as object), ...(body as object), from: request.ip });
  const detail = Object.entries(facts as object)
    .filter(([, value]) => value !== undefined)
    .map(([field, value]) => `${field}=${/^"[^\s\\]+"$/.test(JSON.stringify(value)) ? value : JSON.stringify(value)}`)
    .join(' ');
  const entry = {
    actor: request.caller!.token.name,
    action,
    cluster: name ?? (action === 'createCluster' ? madeName : cluster),
    detail,
  };
  request.log.info({ ...entry, detail: detail.slice(0, 2000) }, 'Audit');
  try {
    coordinator.audit.record(entry);
  } catch (err) {
    request.log.error({ err }, 'An audit entry was not stored');
  }
}
