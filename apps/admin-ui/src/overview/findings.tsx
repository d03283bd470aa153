import type { Diagnosis, Finding } from '@slotwise/protocol';
import { useMutation, useQuery } from '@tanstack/react-query';
import { useState } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { downIn } from '../clusters/describe.ts';
import { Button } from '../ui/form.tsx';
import { formatTime } from '../ui/format.ts';
import { Card } from '../ui/page.tsx';
import { Action, Notice, Pending, Verdict } from '../ui/states.tsx';
import { Remedy } from './remedy.tsx';

const SHOWN_AT_FIRST = 3;

function useDiagnosis() {
  const { name, cluster } = useCluster();
  // The last findings stay until the next are in, or a dialog that was opened from one would close.
  return useQuery({
    ...queries.findings(name, downIn(cluster)),
    placeholderData: (last, asked) => (asked?.queryKey[1] === name ? last : undefined),
  });
}

export function Findings() {
  const query = useDiagnosis();
  if (query.error) return <Pending query={query} />;
  if (!query.data) return <Notice tone="plain">The doctor is looking…</Notice>;
  const { findings, acknowledged } = query.data;
  return (
    <>
      {findings.length === 0 && <Notice tone="good">The doctor finds nothing wrong.</Notice>}
      <FindingList title="What the doctor finds" findings={findings} withRemedies />
      {acknowledged.length > 0 && <Acknowledged findings={acknowledged} />}
    </>
  );
}

/** The doctor's advice on the keys and slots that the Hot keys screen lists. */
export function HotKeyAdvice() {
  const findings = useDiagnosis().data?.findings.filter(({ code }) => /^(hot|big)-/.test(code));
  return <FindingList title="What helps" findings={findings ?? []} />;
}

/** Returns a React key that a finding keeps while others come and go. */
function keyOf(finding: Finding, all: Finding[]): string {
  const alike = all.filter(({ code, node }) => code === finding.code && node === finding.node);
  return finding.id ?? `${finding.code} ${finding.node} ${alike.indexOf(finding)}`;
}

function FindingList({ title, findings, withRemedies }: { title: string; findings: Finding[]; withRemedies?: true }) {
  const [all, setAll] = useState(false);
  if (findings.length === 0) return null;
  const toggle = findings.length > SHOWN_AT_FIRST && (
    <Button aria-expanded={all} onClick={() => setAll(!all)}>
      {all ? 'Show fewer' : `Show all ${findings.length}`}
    </Button>
  );
  return (
    <Card title={title} actions={toggle}>
      <ul className="findings">
        {findings.slice(0, all ? undefined : SHOWN_AT_FIRST).map((finding) => (
          <li key={keyOf(finding, findings)}>
            <Verdict word={finding.severity} />
            <div>
              <h3>{finding.title}</h3>
              <p className="muted">{finding.evidence}</p>
              <p>{finding.remedy}</p>
            </div>
            <div className="row">
              {withRemedies && <Remedy finding={finding} />}
              {finding.id && <AcknowledgeButton id={finding.id} title={finding.title} verb="Acknowledge" />}
            </div>
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Acknowledged({ findings }: { findings: Diagnosis['acknowledged'] }) {
  return (
    <Card title="Acknowledged" about="These still hold. Each is raised again if its facts change.">
      <ul className="findings">
        {findings.map(({ id, title, by, at }) => (
          <li key={id}>
            <Verdict word="info" />
            <div>
              <h3>{title}</h3>
              <p className="muted">
                By {by}, {formatTime(at)}
              </p>
            </div>
            <AcknowledgeButton id={id} title={title} verb="Reopen" />
          </li>
        ))}
      </ul>
    </Card>
  );
}

function AcknowledgeButton({ id, title, verb }: { id: string; title: string; verb: 'Acknowledge' | 'Reopen' }) {
  const { name } = useCluster();
  const acknowledging = useMutation({
    mutationFn: () => (verb === 'Reopen' ? api.reopenFinding({ name, id }) : api.acknowledgeFinding({ name, id })),
    onSuccess: () => cache.invalidateQueries({ queryKey: ['findings', name] }),
  });
  if (!useIsAdmin()) return null;
  return (
    <Action error={acknowledging.error}>
      <Button inactive={acknowledging.isPending} onClick={() => acknowledging.mutate()}>
        {verb}
        <span className="visually-hidden">: {title}</span>
      </Button>
    </Action>
  );
}
