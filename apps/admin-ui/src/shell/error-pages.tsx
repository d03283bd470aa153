import { messageOf } from '@slotwise/protocol';
import { Link } from '@tanstack/react-router';
import { Compass, TriangleAlert } from 'lucide-react';
import { Page } from '../ui/page.tsx';
import { Empty } from '../ui/states.tsx';

export function NotFound() {
  return (
    <Page title="Not found">
      <Empty icon={Compass} title="There is no page at this address">
        <Link to="/" className="button">
          See all clusters
        </Link>
      </Empty>
    </Page>
  );
}

export function Crash({ error }: { error: unknown }) {
  return (
    <Page title="Something went wrong">
      <Empty icon={TriangleAlert} title="This screen could not be shown">
        <p>{messageOf(error)}</p>
        <button className="button" onClick={() => location.reload()}>
          Reload
        </button>
      </Empty>
    </Page>
  );
}
