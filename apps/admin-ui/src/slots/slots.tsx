import { isOrdered } from '@slotwise/placement';
import { useNavigate, useSearch } from '@tanstack/react-router';
import { useCluster } from '../api/cluster-context.ts';
import { ActiveMigration } from '../migration/active-migration.tsx';
import { Draft } from '../ui/draft.tsx';
import { optionOrFirst, Segments } from '../ui/form.tsx';
import { Page } from '../ui/page.tsx';
import { GridView } from './grid-view.tsx';
import { RangeEditor } from './range-editor.tsx';
import { RingView } from './ring-view.tsx';
import { RunTable } from './run-table.tsx';

export function Slots() {
  const { strategy, keyMapping } = useCluster().cluster;
  const search = useSearch({ from: '/clusters/$name/slots' });
  const navigate = useNavigate({ from: '/clusters/$name/slots' });
  const views = {
    grid: 'Grid',
    ...(strategy.type === 'ring' && { ring: 'Ring' }),
    ...(strategy.type === 'range' && isOrdered(keyMapping) && { ranges: 'Key ranges' }),
    table: 'Table',
  };
  const view = optionOrFirst<keyof typeof views>(views, search.view);
  return (
    <Page
      title="Slots"
      about="Every key belongs to one of 16,384 slots, and every slot to one node."
      actions={
        <Segments
          label="View"
          options={views}
          value={view}
          onChange={(view) => void navigate({ search: { ...search, view } })}
        />
      }
    >
      <ActiveMigration />
      <Draft name={`slots ${view}`}>
        {view === 'grid' && <GridView />}
        {view === 'ring' && strategy.type === 'ring' && <RingView options={strategy} />}
        {view === 'ranges' && <RangeEditor />}
        {view === 'table' && <RunTable />}
      </Draft>
    </Page>
  );
}
