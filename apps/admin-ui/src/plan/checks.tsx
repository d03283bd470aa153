import type { Check } from '@slotwise/protocol';
import { DataTable } from '../ui/data-table.tsx';
import { capitalise } from '../ui/format.ts';
import { NodeName } from '../ui/node.tsx';
import { Card } from '../ui/page.tsx';
import { Badge, Verdict } from '../ui/states.tsx';

const WORST_FIRST = [
  { verdict: 'fail', word: 'failed', tone: 'bad' },
  { verdict: 'warn', word: 'warned', tone: 'warn' },
  { verdict: 'pass', word: 'passed', tone: 'good' },
] as const;

export function Checks({ checks }: { checks: Check[] }) {
  const groups = WORST_FIRST.map((group) => ({
    ...group,
    members: checks.filter((check) => check.verdict === group.verdict),
  }));
  const tally = groups.map(
    ({ word, tone, members }) =>
      members.length > 0 && <Badge key={word} word={`${members.length} ${word}`} tone={tone} />,
  );
  return (
    <Card title="Checks" actions={tally}>
      <DataTable
        label="Checks"
        rows={groups.flatMap((group) => group.members)}
        rowKey={(check) => checks.indexOf(check)}
        filterBy={({ name, node = '', message }) => `${name} ${node} ${message}`}
        columns={[
          {
            title: 'Check',
            cell: ({ name, verdict }) => (
              <span className="node">
                <Verdict word={verdict} /> {capitalise(name.replaceAll('-', ' '))}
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
