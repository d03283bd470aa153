import type { Check } from '@slotwise/protocol';
import { DataTable } from '../ui/data-table.tsx';
import { capitalise, plural } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Badge, Verdict } from '../ui/states.tsx';

const WORST_FIRST = [
  { verdict: 'fail', word: 'failed', tone: 'bad' },
  { verdict: 'warn', word: 'warned', tone: 'warn' },
  { verdict: 'pass', word: 'passed', tone: 'good' },
] as const;

const withVerdict = (checks: Check[], verdict: Check['verdict']) => checks.filter((check) => check.verdict === verdict);

export function CheckTally({ checks }: { checks: Check[] }) {
  return WORST_FIRST.map(({ verdict, word, tone }) => {
    const count = withVerdict(checks, verdict).length;
    return count > 0 && <Badge key={word} word={`${plural(count, 'check')} ${word}`} tone={tone} />;
  });
}

export function Checks({ checks }: { checks: Check[] }) {
  return (
    <Card title="Checks">
      <DataTable
        label="Checks"
        pageSize={20}
        rows={WORST_FIRST.flatMap(({ verdict }) => withVerdict(checks, verdict))}
        rowKey={(check) => checks.indexOf(check)}
        filterBy={({ name, node = '', message }) => `${name} ${node} ${message}`}
        columns={[
          {
            title: 'Check',
            cell: ({ name, verdict, accepted }) => (
              <span className="node">
                <Verdict word={verdict} /> {capitalise(name.replaceAll('-', ' '))}
                {accepted && <Badge word="accepted" tone="warn" />}
              </span>
            ),
          },
          checks.some((check) => check.node) && { title: 'Node', cell: ({ node }) => node && <NodeName id={node} /> },
          { title: 'Result', kind: 'prose', cell: (check) => check.message },
        ]}
      />
    </Card>
  );
}
