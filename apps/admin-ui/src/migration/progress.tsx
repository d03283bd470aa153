import { type Migration, type Phase, PHASES } from '@slotwise/protocol';
import { Hourglass } from 'lucide-react';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { capitalise, formatBytes, formatCount, formatDuration, formatProgress, withLocalTimes } from '../ui/format.ts';
import { Meter, NodeName } from '../ui/node.tsx';
import { Card, Figure } from '../ui/page.tsx';

const PHASE_TEXTS: Record<Phase, string> = {
  check: 'Checking the nodes',
  prepare: 'Preparing the targets',
  track: 'Starting to track writes',
  copy: 'Copying keys',
  persist: 'Making the copy durable',
  'catch-up': 'Copying keys that changed meanwhile',
  verify: 'Comparing values',
  freeze: 'Freezing slots',
  drain: 'Copying the last changes',
  commit: 'Handing slots over',
  'clean-up': 'Deleting the moved keys from their sources',
  done: 'Finishing',
};

const phaseName = (phase: Phase) => capitalise(phase.replace('-', ' '));

export function Progress({ migration }: { migration: Migration }) {
  const { state, phase, progress, etaSeconds, maxBytesPerSecond, waitingFor } = migration;
  const running = state === 'running';
  const reached = state === 'queued' && !migration.startedAt ? -1 : PHASES.indexOf(phase);
  return (
    <section className="card" aria-label="Progress">
      <div className="row spread">
        <p className="row baseline">
          <span className="figure">{formatProgress(progress)}</span>
          <strong>{running ? PHASE_TEXTS[phase] : capitalise(state)}</strong>
        </p>
        {waitingFor && (
          <p className="node muted">
            <Hourglass /> Waiting for {withLocalTimes(waitingFor)}
          </p>
        )}
      </div>
      <div>
        <progress className={state} value={progress} aria-label="Done" />
        <ol className="phases" aria-label="Phases">
          {PHASES.slice(0, -1).map((step, index) => (
            <li key={step} className={index < reached ? 'past' : ''} aria-current={index === reached && 'step'}>
              {phaseName(step)}
            </li>
          ))}
        </ol>
      </div>
      <dl className="facts">
        {!migration.keyMapping && (
          <Figure
            label="Slots moved"
            value={`${formatCount(migration.slotsMoved)} of ${formatCount(migration.slotsTotal)}`}
          />
        )}
        <Figure label="Keys copied" value={formatCount(migration.keysCopied)} />
        <Figure label="Data copied" value={formatBytes(migration.bytesCopied)} />
        <Figure
          label={maxBytesPerSecond ? `Rate, limit ${formatBytes(maxBytesPerSecond)}/s` : 'Rate'}
          value={running ? `${formatBytes(migration.bytesPerSecond)}/s` : '–'}
        />
        <Figure label="Time left" value={running && etaSeconds !== undefined ? formatDuration(etaSeconds) : '–'} />
      </dl>
    </section>
  );
}

export function Sources({ sources }: { sources: Migration['sources'] }) {
  return (
    <Card title="Sources" about="Each node that gives up slots goes at its own pace.">
      <DataTable<Migration['sources'][number]>
        label="Sources"
        rows={sources}
        sorted={{ title: 'Node', sign: 1 }}
        rowKey={(source) => source.node}
        filterBy={({ node, phase }) => `${node} ${phaseName(phase)}`}
        columns={[
          { title: 'Node', sort: (source) => source.node, cell: (source) => <NodeName id={source.node} /> },
          { title: 'Phase', sort: ({ phase }) => PHASES.indexOf(phase), cell: ({ phase }) => phaseName(phase) },
          {
            title: 'Mover',
            cell: ({ mover, moverReason }) => <span title={moverReason}>{capitalise(mover ?? '–')}</span>,
          },
          { title: 'Waiting for', kind: 'status', cell: ({ waitingFor }) => capitalise(waitingFor ?? '–') },
          numberColumn('Keys', (source) => source.keysCopied),
          numberColumn('Data', (source) => source.bytesCopied, formatBytes),
          numberColumn(
            'Progress',
            (source) => source.progress,
            (progress, { node }) => (
              <Meter part={progress} node={node}>
                {formatProgress(progress)}
              </Meter>
            ),
          ),
        ]}
      />
    </Card>
  );
}
