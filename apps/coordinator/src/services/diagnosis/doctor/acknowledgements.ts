import { createHash } from 'node:crypto';
import { type Diagnosis, type Finding, SlotwiseError } from '@slotwise/protocol';
import type { ClusterController } from '../../../controller/cluster-controller.ts';
import type { Cluster } from '../../../model/records.ts';

/** Beyond this many acknowledgements, the oldest are forgotten. */
const ACKNOWLEDGEMENTS_KEPT = 200;

/**
 * Gives a finding the id by which it can be acknowledged. The id is a hash of the facts, so the finding returns when
 * they change.
 */
export function acknowledgeable(code: Finding['code'], ...facts: unknown[]): Pick<Finding, 'code' | 'id'> {
  return { code, id: `${code}-${createHash('sha256').update(JSON.stringify(facts)).digest('hex').slice(0, 8)}` };
}

export function splitAcknowledged({ acknowledgedFindings = [] }: Cluster, all: Finding[]): Diagnosis {
  const acknowledgementOf = ({ id }: Finding) => acknowledgedFindings.find((each) => each.id === id);
  return {
    findings: all.filter((finding) => !acknowledgementOf(finding)),
    acknowledged: all.filter(acknowledgementOf).map((finding) => ({ ...finding, ...acknowledgementOf(finding)! })),
  };
}

const without = ({ acknowledgedFindings = [] }: Cluster, id: string) =>
  acknowledgedFindings.filter((each) => each.id !== id);

export async function acknowledge(cluster: ClusterController, now: Diagnosis, id: string, by: string): Promise<void> {
  if (now.acknowledged.some((finding) => finding.id === id)) return;
  if (!now.findings.some((finding) => finding.id === id)) {
    throw new SlotwiseError(
      'not-found',
      `Cluster ${cluster.name} has no finding with the id ${id} now. The doctor gives an id to those that can be acknowledged.`,
    );
  }
  const added = { id, by, at: new Date().toISOString() };
  await cluster.update((record) => ({
    ...record,
    acknowledgedFindings: [...without(record, id), added].slice(-ACKNOWLEDGEMENTS_KEPT),
  }));
}

export async function reopen(cluster: ClusterController, id: string): Promise<void> {
  if (!cluster.record.acknowledgedFindings?.some((each) => each.id === id)) {
    throw new SlotwiseError('not-found', `No finding ${id} of cluster ${cluster.name} is acknowledged.`);
  }
  await cluster.update((record) => ({ ...record, acknowledgedFindings: without(record, id) }));
}
