import type { Finding } from '@slotwise/protocol';
import { Link } from '@tanstack/react-router';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { PreviewButton } from '../plan/use-preview.tsx';
import { ConfirmedAction } from '../ui/confirmed-action.tsx';
import { plural } from '../ui/format.ts';
import { ChangeAddress, DropNode } from './node-actions.tsx';
import { Promote } from './promote.tsx';

const HOT_KEYS = { to: '/clusters/$name/hot-keys', label: 'See the keys' } as const;

/** The screen on which a finding without a ready plan is followed up. */
const SCREENS = {
  'hot-key': HOT_KEYS,
  'hot-slot': HOT_KEYS,
  'big-key': HOT_KEYS,
  'uneven-memory': HOT_KEYS,
  'uneven-traffic': HOT_KEYS,
  'big-home': HOT_KEYS,
  'client-lag': { to: '/clusters/$name/clients', label: 'See the clients' },
  'migration-paused': { to: '/clusters/$name/migrations', label: 'Open the migration' },
  'node-nearly-full': { to: '/clusters/$name/plans', label: 'Add a node' },
} as const;

/** The button that applies a finding's remedy. Remedies outside Slotwise have none. */
export function Remedy({ finding: { code, node, plan, promote } }: { finding: Finding }) {
  const { name } = useCluster();
  const isAdmin = useIsAdmin();
  if (isAdmin) {
    if (plan) return <PreviewButton change={plan}>Preview the remedy</PreviewButton>;
    if (promote && node) {
      return (
        <div className="row end">
          <Promote id={node} to={promote} />
          {code === 'replica-has-lost-keys' && <AcceptLoss name={name} id={node} />}
        </div>
      );
    }
    if (code === 'node-down' && node) {
      return (
        <div className="row end">
          <ChangeAddress id={node} label="Change address" />
          <DropNode id={node} />
        </div>
      );
    }
    if (code === 'stray-keys') return <Repair name={name} />;
    if (code === 'held-keys') return <Restore name={name} />;
    if (code === 'keys-lost' && node) return <AcceptLoss name={name} id={node} />;
    if (code === 'file-outdated') return <CatchUp name={name} />;
  }
  const screen = code in SCREENS ? SCREENS[code as keyof typeof SCREENS] : undefined;
  if (!screen || (!isAdmin && screen.to === '/clusters/$name/plans')) return null;
  return (
    <Link to={screen.to} params={{ name }} className="button">
      {screen.label}
    </Link>
  );
}

function Repair({ name }: { name: string }) {
  const run = async () => {
    const { deleted, remaining } = await api.repairCluster({ name, body: {} });
    return `${plural(deleted, 'duplicate')} deleted; ${plural(remaining, 'other key')} left for slotwise check.`;
  };
  return (
    <ConfirmedAction verb="Delete duplicates" run={run}>
      <p>
        Every node is scanned for keys of slots that it does not own. Such a key is deleted only if the slot's owner has
        exactly the same value, so nothing is lost.
      </p>
    </ConfirmedAction>
  );
}

function Restore({ name }: { name: string }) {
  const run = async () => {
    const { restored, remaining } = await api.repairCluster({ name, body: { strays: 'restore-missing' } });
    return `${plural(restored, 'key')} restored; ${plural(remaining, 'other key')} left for slotwise check.`;
  };
  return (
    <ConfirmedAction verb="Restore keys" run={run}>
      <p>
        Each held key of {name} that its owner lacks is moved to that owner, even one that your application has deleted
        since. No value is overwritten, and exact duplicates are deleted.
      </p>
    </ConfirmedAction>
  );
}

function AcceptLoss({ name, id }: { name: string; id: string }) {
  const run = async () => void (await api.updateNode({ name, id, body: { acceptDataOf: id } }));
  return (
    <ConfirmedAction verb="Accept the loss" className="destructive" phrase={id} run={run}>
      <p>
        The cluster counts as healthy again with the keys that {id} has now. Its replicas become copies of it, and no
        other key is changed.
      </p>
    </ConfirmedAction>
  );
}

function CatchUp({ name }: { name: string }) {
  return (
    <ConfirmedAction verb="Catch up" run={async () => void (await api.catchUp({ name, body: {} }))}>
      <p>
        This coordinator takes over the newest map on the nodes. Make sure first that no other coordinator runs {name}.
      </p>
    </ConfirmedAction>
  );
}
