import { Card } from '../ui/page.tsx';

/** How a plan or a migration changes the key mapping. */
export function MappingChange({ changes, about }: { changes: string[]; about: string }) {
  return (
    <Card title="Change of the key mapping" about={about}>
      <ul className="bullets">
        {changes.map((change) => (
          <li key={change}>{change}</li>
        ))}
      </ul>
    </Card>
  );
}
