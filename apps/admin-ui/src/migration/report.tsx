import { describeStop, type Migration, type MigrationReport } from '@slotwise/protocol';
import { Undo2 } from 'lucide-react';
import { SlotList } from '../grid/slot-list.tsx';
import { PreviewButton } from '../plan/use-preview.tsx';
import { DataTable } from '../ui/data-table.tsx';
import { formatBytes, formatCount, formatDuration, formatList, formatMs, plural } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card, Figure } from '../ui/page.tsx';
import { Notice } from '../ui/states.tsx';

export function NextSteps({ migration: { id, state, slotsMoved, slotsTotal, keyMapping } }: { migration: Migration }) {
  return (
    <>
      {(slotsMoved > 0 || keyMapping?.version !== undefined) && (
        <PreviewButton change={{ reverse: id }}>
          <Undo2 /> Preview the reverse
        </PreviewButton>
      )}
      {state !== 'completed' && (slotsMoved < slotsTotal || keyMapping) && (
        <PreviewButton change={{ finish: id }} className="primary">
          {keyMapping ? 'Preview it again' : 'Preview the rest'}
        </PreviewButton>
      )}
    </>
  );
}

export function Stopped({ migration }: { migration: Migration }) {
  const sentences = describeStop(migration);
  if (sentences.length === 0) return null;
  return (
    <Card title="Where it stopped">
      <ul className="bullets">
        {sentences.map((sentence) => (
          <li key={sentence}>{sentence}</li>
        ))}
      </ul>
    </Card>
  );
}

const AMOUNTS = [
  { label: 'Slots moved', amount: 'slots', format: formatCount, basis: '' },
  { label: 'Keys', amount: 'keys', format: formatCount, basis: '' },
  { label: 'Data sent', amount: 'bytes', format: formatBytes, basis: ' in memory' },
  { label: 'Time', amount: 'seconds', format: formatDuration, basis: ' at full speed' },
] as const;

export function Report({ report, movesSlots }: { report: MigrationReport; movesSlots: boolean }) {
  const { planned, actual, verified, kept, safeToSwitchOff, notSafeToSwitchOff = [], stillSealed = [] } = report;
  return (
    <>
      {safeToSwitchOff.length > 0 && (
        <Notice tone="good">Safe to switch off: {formatList(safeToSwitchOff, Infinity)}.</Notice>
      )}
      {notSafeToSwitchOff.map(({ node, reason }) => (
        <Notice key={node} tone="warn">
          Leave {node} running. {reason}
        </Notice>
      ))}
      <Card title="Report">
        <dl className="facts large">
          {AMOUNTS.filter(({ amount }) => movesSlots || amount !== 'slots').map(({ label, amount, format, basis }) => (
            <Figure
              key={label}
              label={label}
              value={format(actual[amount])}
              note={`planned ${format(planned[amount])}${basis}`}
            />
          ))}
          <Figure
            label="Longest freeze"
            value={report.freezes > 0 ? formatMs(report.longestFreezeMs) : '–'}
            note={report.freezes > 0 ? `of ${plural(report.freezes, 'freeze')}` : 'nothing was frozen'}
          />
        </dl>
        <p className="muted">
          {plural(verified.keysRead, 'key')} read and {formatCount(verified.keysStored)} stored;{' '}
          {plural(verified.valuesCompared, 'value')} compared between source and target.
        </p>
      </Card>
      {stillSealed.length > 0 && (
        <Card
          title="Servers that stay sealed"
          about="Forgotten clients may still point at them. To use one for something else, run its commands."
        >
          <DataTable
            label="Sealed servers"
            rows={stillSealed}
            rowKey={({ address }) => address}
            columns={[
              {
                title: 'Server',
                cell: ({ node, address, signInAs }) => (
                  <>
                    <NodeName id={node} />
                    <p className="hint indented">
                      {address}
                      {signInAs && `, as ${signInAs}`}
                    </p>
                  </>
                ),
              },
              { title: 'Commands', kind: 'prose', cell: ({ commands }) => <pre>{commands.join('\n')}</pre> },
            ]}
          />
        </Card>
      )}
      {kept.length > 0 && (
        <Card
          title="Held keys"
          about="These may be last copies, so they were not deleted. The overview offers to restore them."
        >
          <DataTable
            label="Held keys"
            rows={kept}
            rowKey={(entry) => kept.indexOf(entry)}
            columns={[
              { title: 'Node', cell: (entry) => <NodeName id={entry.node} /> },
              { title: 'Count', cell: ({ count }) => count !== undefined && formatCount(count) },
              { title: 'Why', kind: 'prose', cell: (entry) => entry.reason },
              { title: 'Slots', kind: 'prose', cell: (entry) => <SlotList slots={entry.slots} /> },
              { title: 'Keys', kind: 'prose', cell: (entry) => <code>{formatList(entry.keys, 20)}</code> },
            ]}
          />
        </Card>
      )}
    </>
  );
}
