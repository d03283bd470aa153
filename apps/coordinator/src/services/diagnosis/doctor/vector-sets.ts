import type { Finding } from '@slotwise/protocol';
import type { Connection, Info } from '../../../redis/connection.ts';
import { replicasOf } from '../../../redis/fingerprint.ts';
import { acknowledgeable } from './acknowledgements.ts';

/** Warns of a node that has run VADD and relies on a replica or an AOF. `settings` has the node's `redis_version`. */
export async function vectorSetFindings(admin: Connection, settings: Info): Promise<Finding[]> {
  if (parseInt(settings.redis_version!) < 8) return [];
  const info = await admin.info('commandstats', 'replication', 'persistence');
  const copies = [replicasOf(info).length > 0 && 'its replicas', info.aof_enabled === '1' && 'its AOF'].filter(Boolean);
  if (!info.cmdstat_VADD || copies.length === 0) return [];
  const { node } = admin;
  return [
    {
      ...acknowledgeable('vector-updates-lost', node),
      severity: 'warning',
      title: `Node ${node} may lose changes to its vector sets`,
      evidence: `It has run VADD. Redis 8 leaves a VADD that changes an existing element out of ${copies.join(' and ')}, so a failover or a restart can bring the old vector back.`,
      remedy:
        'Change an element by VREM and VADD in one transaction. Once your programs do that, or if they change none, acknowledge this finding.',
      node,
    },
  ];
}
