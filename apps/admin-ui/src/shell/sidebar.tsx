import type { Session } from '@slotwise/protocol';
import { useMutation, useQuery } from '@tanstack/react-query';
import { Link, useParams } from '@tanstack/react-router';
import {
  ArrowRightLeft,
  Boxes,
  Cable,
  ChartBar,
  Flame,
  Gauge,
  Grid3x3,
  Group,
  History,
  KeyRound,
  LogOut,
  PencilRuler,
  ScrollText,
} from 'lucide-react';
import { queries } from '../api/queries.ts';
import { signOut } from '../api/session.ts';
import { errorText } from '../ui/error-text.ts';
import { Button } from '../ui/form.tsx';
import { ThemeSwitch } from './theme.tsx';

const CLUSTER_SCREENS = [
  { to: '/clusters/$name', label: 'Overview', Icon: Gauge },
  { to: '/clusters/$name/slots', label: 'Slots', Icon: Grid3x3 },
  { to: '/clusters/$name/plans', label: 'Plan', Icon: PencilRuler },
  { to: '/clusters/$name/migrations', label: 'Migration', Icon: ArrowRightLeft },
  { to: '/clusters/$name/strategies', label: 'Strategies', Icon: ChartBar },
  { to: '/clusters/$name/groups', label: 'Key mapping', Icon: Group },
  { to: '/clusters/$name/hot-keys', label: 'Hot keys', Icon: Flame },
  { to: '/clusters/$name/clients', label: 'Clients', Icon: Cable },
  { to: '/clusters/$name/history', label: 'History', Icon: History },
] as const;

export function Sidebar({ session }: { session: Session }) {
  const { name } = useParams({ strict: false });
  const clusters = useQuery(queries.clusters()).data ?? [];
  const leaving = useMutation({ mutationFn: signOut });
  const isAdmin = session.role === 'admin';
  const open = clusters.find((cluster) => cluster.name === name);

  return (
    <header className="sidebar">
      <Link to="/" className="brand" activeOptions={{ exact: true }}>
        <img src="/icon.svg" alt="" width={22} height={22} />
        Slotwise
      </Link>
      <nav className="global" aria-label="Coordinator">
        <Link to="/" activeOptions={{ exact: true }}>
          <Boxes /> Clusters
        </Link>
        {isAdmin && (
          <Link to="/access">
            <KeyRound /> Access
          </Link>
        )}
        <Link to="/audit">
          <ScrollText /> Audit log
        </Link>
      </nav>
      {name !== undefined && (
        <nav className="screens" aria-label="Cluster">
          <p className="nav-title" title={name}>
            <span className={`dot ${open?.health ?? ''}`} />
            <span>{name}</span>
          </p>
          {CLUSTER_SCREENS.filter(({ label }) => isAdmin || label !== 'Plan').map(({ to, label, Icon }) => (
            <Link key={to} to={to} params={{ name }} activeOptions={{ exact: label === 'Overview' }}>
              <Icon /> {label}
              {label === 'Migration' && open?.activeMigration && <span className="dot busy" title="Under way" />}
            </Link>
          ))}
        </nav>
      )}
      {clusters.some((cluster) => cluster !== open) && (
        <nav className="others" aria-label="Other clusters">
          <p className="nav-note">{open ? 'Other clusters' : 'Open a cluster'}</p>
          {clusters
            .filter((cluster) => cluster !== open)
            .map(({ name, health }) => (
              <Link key={name} to="/clusters/$name" params={{ name }} title={`${name} is ${health}`}>
                <span className={`dot ${health}`} />
                <span>{name}</span>
              </Link>
            ))}
        </nav>
      )}
      <div className="account">
        <p>
          <strong>{session.name}</strong>
          <span>{isAdmin ? 'Administrator' : 'Viewer'}</span>
        </p>
        <Button
          className="quiet icon"
          aria-label="Sign out"
          title="Sign out"
          inactive={leaving.isPending}
          onClick={() => leaving.mutate()}
        >
          <LogOut />
        </Button>
        <ThemeSwitch />
      </div>
      {leaving.error && (
        <p className="hint problem" role="alert">
          You are still signed in. {errorText(leaving.error)}
        </p>
      )}
    </header>
  );
}
