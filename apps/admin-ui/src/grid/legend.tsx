import { NodeName } from '../ui/node.tsx';

const MAX_NAMED = 12;
const KEYS = { striped: 'Still to move', frozen: 'Frozen for the cut-over', faint: 'Not moving' };

/** What a picture's colours and patterns mean. */
export function Legend({ nodes = [], keys = [] }: { nodes?: readonly string[]; keys?: (keyof typeof KEYS)[] }) {
  return (
    <ul className="legend">
      {nodes.slice(0, MAX_NAMED).map((id) => (
        <li key={id}>
          <NodeName id={id} />
        </li>
      ))}
      {nodes.length > MAX_NAMED && <li className="muted">and {nodes.length - MAX_NAMED} more</li>}
      {keys.map((key) => (
        <li key={key} className="node muted">
          <span className={`swatch ${key}`} />
          {KEYS[key]}
        </li>
      ))}
    </ul>
  );
}
