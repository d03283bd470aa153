import type { Comparison } from '@slotwise/protocol';
import { lazy, Suspense } from 'react';
import { whenReachable } from '../api/client.ts';
import { useIsAdmin } from '../api/session.ts';
import { PreviewButton } from '../plan/use-preview.tsx';
import { DataTable, numberColumn } from '../ui/data-table.tsx';
import { capitalise, formatBytes, formatCount, formatMs, formatShare, plural } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Badge, Loading, Notice } from '../ui/states.tsx';

const Bars = lazy(whenReachable(() => import('./bars.tsx')));

type Result = Comparison['results'][number];
type Figures = NonNullable<Result['figures']>;

const chartsOf = ({ minimumMoved, failedNode }: Comparison) => [
  {
    title: 'Keys moved',
    about: `The switch included. An even result needs ${formatShare(minimumMoved)} (dashed).`,
    of: (figures: Figures) => figures.moved,
    mark: minimumMoved,
  },
  {
    title: 'Excess on the fullest node',
    about: 'Over its fair share, after the change.',
    of: (figures: Figures) => Math.max(0, figures.peakAfter - 1),
  },
  {
    title: 'Largest heir',
    about: `The most that one node takes over if ${failedNode} fails.`,
    of: (figures: Figures) => figures.heirs[0]?.share ?? 0,
  },
];

const switchCell = ({ name, strategy, figures, inUse }: Result) =>
  figures &&
  !inUse && (
    <PreviewButton change={{ strategy }} className="quiet">
      Preview<span className="visually-hidden"> switching to {name}</span>
    </PreviewButton>
  );

export function Results({ comparison }: { comparison: Comparison }) {
  const { results, recommendation, change, sampledKeys } = comparison;
  const charts = chartsOf(comparison);
  const basis = sampledKeys > 0 ? `Measured on ${plural(sampledKeys, 'key')} of yours.` : 'Every slot counts the same.';
  return (
    <>
      <Notice tone="good">
        <strong>
          {capitalise(change)}: use {recommendation.name}.
        </strong>{' '}
        {recommendation.reason}
      </Notice>
      <div className="thirds">
        {charts.map(({ title, about, of, mark }) => (
          <Card key={title} title={title} about={about}>
            <div className="bars">
              <Suspense fallback={<Loading />}>
                <Bars
                  label={`${title}, for each strategy`}
                  bars={results.flatMap(({ name, figures }) => (figures ? [{ name, value: of(figures) }] : []))}
                  best={recommendation.name}
                  mark={mark}
                />
              </Suspense>
            </div>
          </Card>
        ))}
      </div>
      <Card
        title="All figures"
        about={`${basis} Lower is better. Lookup and memory are for a method used alone: the SDK indexes one table under all of them.`}
      >
        <DataTable<Result>
          label="Strategies"
          rows={results.filter((result) => result.figures)}
          rowKey={(result) => result.name}
          columns={[
            {
              title: 'Strategy',
              sort: (result) => result.name,
              cell: ({ name, inUse }) => (
                <span className="node">
                  <strong>{capitalise(name)}</strong>
                  {inUse && <Badge word="in use" tone="info" />}
                </span>
              ),
            },
            ...['Moved', 'Excess', 'Largest heir'].map((title, i) =>
              numberColumn<Result>(title, (result) => result.figures && charts[i]!.of(result.figures), formatShare),
            ),
            numberColumn('Switch alone', (result) => result.figures?.switchMoved, formatShare),
            numberColumn('Runs of slots', (result) => result.figures?.fragments),
            numberColumn(
              'Lookup',
              (result) => result.figures?.lookupNs,
              (ns) => `${formatCount(ns)} ns`,
            ),
            numberColumn('Build', (result) => result.figures?.buildMs, formatMs),
            numberColumn('Memory', (result) => result.figures?.memoryBytes, formatBytes),
            useIsAdmin() && { title: 'Switch to it', kind: 'number', cell: switchCell },
          ]}
        />
        {results.map(
          ({ name, refusal }) =>
            refusal && (
              <p key={name} className="muted">
                <strong>{capitalise(name)} is left out.</strong> {refusal}
              </p>
            ),
        )}
      </Card>
    </>
  );
}
