import { type PlanRequest, type Route, type RouteName, routes, SlotwiseError } from '@slotwise/protocol';
import type { FastifyRequest } from 'fastify';
import type { AuditEvent, AuditStore } from '../model/store.ts';

const STORES_NOTHING: RouteName[] = [
  'compareStrategies',
  'compareOnCluster',
  'compareCredentials',
  'checkUpdate',
  'checkReplicas',
  'checkSwitchover',
  'reportClient',
  'sampleTwemproxy',
];
const NAMES_WHAT_IT_MADE: RouteName[] = ['createToken', 'createPlan', 'startMigration'];
const SECRET_FIELD = /^(token|password|database)$/;
const ADDRESS_FIELD = /^(urls?|advertise|to)$/;

export const isChange = (name: RouteName): boolean =>
  (routes[name] as Route).method !== 'GET' && !STORES_NOTHING.includes(name);

/**
 * A plan changes no cluster, so it is audited only if it accepts a check. A backup hands out the nodes' credentials.
 */
export const isAudited = (name: RouteName, body: unknown): boolean =>
  name === 'createPlan' ? Boolean((body as PlanRequest).accept?.length) : name === 'getBackup' || isChange(name);

function withoutSecrets(value: unknown, field = ''): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutSecrets(item, field));
  if (typeof value === 'string' && ADDRESS_FIELD.test(field)) return value.replace(/^\s*([a-z]+:\/\/)?.*@/is, '$1');
  if (typeof value !== 'object' || value === null) return value;
  const open = Object.entries(value).filter(([name]) => !SECRET_FIELD.test(name));
  return Object.fromEntries(open.map(([name, item]) => [name, withoutSecrets(item, name)]));
}

/** Writes one request's audit entry: first with the request's first write, and again once its outcome is known. */
export class RequestAudit {
  #begun: (AuditEvent & { at: string }) | undefined;

  constructor(
    private readonly store: AuditStore,
    private readonly action: RouteName,
    private readonly request: FastifyRequest,
    private readonly asked: { query: unknown; body: unknown },
  ) {}

  /** Gives the entry to store with the request's first write. */
  begin(): AuditEvent | undefined {
    // A sign-in has no caller yet, so it is audited only once it succeeds. Before that, nobody has its cookie.
    if (!this.request.caller) return undefined;
    return (this.#begun = { ...this.#entry({}), at: new Date().toISOString() });
  }

  async succeeded(answer: unknown): Promise<void> {
    const { id, summary } = (answer ?? {}) as Record<string, string | undefined>;
    const entry = this.#entry(NAMES_WHAT_IT_MADE.includes(this.action) ? { id, summary } : {});
    await this.#end(entry, async () => (await this.#replaceDetail(entry)) || this.store.record(entry));
  }

  /** A request that failed before it changed anything leaves no entry. */
  async failed(error: unknown): Promise<void> {
    if (!this.#begun) return;
    const entry = this.#entry({ failed: error instanceof SlotwiseError ? error.code : 'internal' });
    await this.#end(entry, () => this.#replaceDetail(entry));
  }

  async #replaceDetail({ detail }: AuditEvent): Promise<boolean> {
    return this.#begun !== undefined && this.store.replaceDetail(this.#begun, detail);
  }

  /** The request has its outcome already, so a failure to store the entry is only logged. */
  async #end(entry: AuditEvent, write: () => Promise<unknown>): Promise<void> {
    const { log } = this.request;
    log.info({ ...entry, detail: entry.detail.slice(0, 2000) }, 'Audit');
    await write().catch((err: unknown) => log.error({ err }, 'An audit entry was not stored'));
  }

  #entry(outcome: object): AuditEvent {
    const { action, request, asked } = this;
    const { name, ...params } = request.params as Record<string, string>;
    const body = (request.auditFacts ?? asked.body) as { name?: string; cluster?: string } | undefined;
    const facts = withoutSecrets({ ...outcome, ...params, ...(asked.query as object), ...body, from: request.ip });
    const detail = Object.entries(facts as object)
      .filter(([, value]) => value !== undefined)
      .map(([field, value]) => `${field}=${/^"[^\s\\]+"$/.test(JSON.stringify(value)) ? value : JSON.stringify(value)}`)
      .join(' ');
    const cluster = name ?? (action === 'createCluster' || action === 'restoreCopies' ? body?.name : body?.cluster);
    return { actor: request.caller!.token.name, action, cluster, detail };
  }
}
