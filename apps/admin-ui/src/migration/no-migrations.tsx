import { Link } from '@tanstack/react-router';
import { ArrowRightLeft } from 'lucide-react';
import { useCluster } from '../api/cluster-context.ts';
import { useIsAdmin } from '../api/session.ts';
import { Empty } from '../ui/states.tsx';

export function NoMigrations() {
  const { name } = useCluster();
  return (
    <Empty icon={ArrowRightLeft} title="No migrations yet">
      <p>A migration carries out a plan while your services keep running. Its progress and its report appear here.</p>
      {useIsAdmin() && (
        <Link to="/clusters/$name/plans" params={{ name }} className="button primary">
          Plan a change
        </Link>
      )}
    </Empty>
  );
}
