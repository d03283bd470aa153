import type { Finding } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { downIn } from '../clusters/describe.ts';
import { Button } from '../ui/form.tsx';
import { Card } from '../ui/page.tsx';
import { Notice, Pending, Verdict } from '../ui/states.tsx';
import { Remedy } from './remedy.tsx';

const WORST_FIRST = ['critical', 'warning', 'info'];
const SHOWN_AT_FIRST = 3;

export function Findings() {
  const { name, cluster } = useCluster();
  const query = useQuery(queries.findings(name, downIn(cluster)));
  const [all, setAll] = useState(false);
  if (query.error) return <Pending query={query} />;
  if (!query.data) return <Notice tone="plain">The doctor is looking…</Notice>;

  const findings = query.data.findings.toSorted(
    (a, b) => WORST_FIRST.indexOf(a.severity) - WORST_FIRST.indexOf(b.severity),
  );
  if (findings.length === 0) return <Notice tone="good">The doctor finds nothing wrong.</Notice>;
  const toggle = findings.length > SHOWN_AT_FIRST && (
    <Button aria-expanded={all} onClick={() => setAll(!all)}>
      {all ? 'Show fewer' : `Show all ${findings.length}`}
    </Button>
  );
  return (
    <Card title="What the doctor finds" actions={toggle}>
      <ul className="findings">
        {findings.slice(0, all ? undefined : SHOWN_AT_FIRST).map((finding, i) => (
          <Item key={`${finding.code} ${finding.node} ${i}`} finding={finding} />
        ))}
      </ul>
    </Card>
  );
}

function Item({ finding }: { finding: Finding }) {
  const { severity, title, evidence, remedy } = finding;
  return (
    <li>
      <Verdict word={severity} />
      <div>
        <h3>{title}</h3>
        <p className="muted">{evidence}</p>
        <p>{remedy}</p>
      </div>
      <Remedy finding={finding} />
    </li>
  );
}
