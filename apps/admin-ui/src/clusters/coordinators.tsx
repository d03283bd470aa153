import { useQuery } from '@tanstack/react-query';
import { queries } from '../api/queries.ts';
import { Card } from '../ui/page.tsx';
import { Badge } from '../ui/states.tsx';

/** The running coordinators, and which of them leads. */
export function Coordinators() {
  const coordinators = useQuery(queries.coordinators()).data?.items;
  if (!coordinators) return null;
  const about =
    coordinators.length > 1
      ? 'If the leader fails, a standby takes over.'
      : 'No standby is running. Coordinators that share a PostgreSQL database stand by for each other.';
  return (
    <Card title="Coordinators" about={about}>
      {coordinators.map(({ url, leader }) => (
        <p key={url} className="row">
          <code>{url}</code>
          <Badge word={leader ? 'leader' : 'standby'} tone={leader ? 'info' : 'plain'} />
        </p>
      ))}
    </Card>
  );
}
