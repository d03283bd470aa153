import { Link } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';

/** Opens the grid with these slots selected. */
export function SlotLink({ slots }: { slots: string }) {
  const { name } = useCluster();
  return (
    <Link to="/clusters/$name/slots" params={{ name }} search={{ select: slots }}>
      {slots}
    </Link>
  );
}
