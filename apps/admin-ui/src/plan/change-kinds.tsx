import type { ClusterView } from '@slotwise/protocol';
import type { ReactNode } from 'react';
import { useDraftState } from '../ui/draft.tsx';
import { type Choice, Choices, Field, numberOf, optionsOf, Select, textOf } from '../ui/form.tsx';
import { NodeName } from '../ui/node.tsx';
import { NodeFields, nodesOf } from './node-fields.tsx';
import { StrategyFields, strategyOf } from './strategy-fields.tsx';
import type { Change } from './use-preview.tsx';

interface FieldsProps {
  cluster: ClusterView;
  /** The node that a link asked about. */
  node?: string;
}

/** One kind of change: what to ask, and the plan request that the answers make. */
interface ChangeKind extends Choice {
  Fields: (props: FieldsProps) => ReactNode;
  read: (form: FormData, cluster: ClusterView) => Change;
}

const idsOf = (nodes: readonly { id: string }[]) => nodes.map(({ id }) => id);
const takenIds = (cluster: ClusterView) => idsOf([...cluster.nodes, ...cluster.spares]);

function NodeSelect({ cluster, node, label = 'Node' }: FieldsProps & { label?: string }) {
  return (
    <Select label={label} name="node" defaultValue={node ?? ''} required>
      <option value="">Choose a node</option>
      {optionsOf(idsOf(cluster.nodes))}
    </Select>
  );
}

function AddFields({ cluster }: FieldsProps) {
  const [ticked, setTicked] = useDraftState<string[]>('spares', []);
  const toggle = (id: string) =>
    setTicked(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id]);
  return (
    <>
      {cluster.spares.length > 0 && (
        <div className="choices" role="group" aria-label="Spare servers">
          {cluster.spares.map(({ id, address }) => (
            <label key={id} className="choice">
              <input
                type="checkbox"
                name="spare"
                value={id}
                checked={ticked.includes(id)}
                onChange={() => toggle(id)}
              />
              <span>
                <strong>Spare {id}</strong>
                <span className="hint">{address}</span>
              </span>
            </label>
          ))}
        </div>
      )}
      <NodeFields taken={takenIds(cluster)} required={cluster.spares.length === 0} />
    </>
  );
}

function ReplaceFields({ cluster, node }: FieldsProps) {
  const [spare, setSpare] = useDraftState('replacement', cluster.spares[0]?.id ?? '');
  return (
    <>
      <div className="fields">
        <NodeSelect cluster={cluster} node={node} label="Node to replace" />
        <Select label="Replacement" name="spare" value={spare} onChange={(event) => setSpare(event.target.value)}>
          {optionsOf(idsOf(cluster.spares))}
          <option value="">A new server</option>
        </Select>
      </div>
      {!spare && <NodeFields taken={takenIds(cluster)} single />}
    </>
  );
}

function WeightFields({ cluster }: FieldsProps) {
  return (
    <div className="weights">
      {cluster.nodes.map(({ id, weight }) => (
        // A field that is untouched follows a change by someone else, which it would otherwise undo.
        <Field
          key={`${id} ${weight}`}
          label={<NodeName id={id} />}
          name={`weight-${id}`}
          type="number"
          min={0}
          step="any"
          defaultValue={weight}
          required
        />
      ))}
    </div>
  );
}

const MEASURES = {
  memory: { title: 'Memory', about: 'Each node ends with bytes in proportion to its weight.' },
  traffic: { title: 'Traffic', about: 'Each node ends with commands in proportion to its weight.' },
  slots: { title: 'Slot count', about: 'Each node ends with slots in proportion to its weight.' },
};

function BalanceFields() {
  const [measure, setMeasure] = useDraftState<keyof typeof MEASURES>('measure', 'memory');
  return <Choices label="Balance by" name="measure" choices={MEASURES} value={measure} onChange={setMeasure} />;
}

export const CHANGES = {
  add: {
    title: 'Add nodes',
    about: 'Empty servers take their share of the slots.',
    Fields: AddFields,
    read: (form) => ({ addNodes: nodesOf(form), addSpares: form.getAll('spare') as string[] }),
  },
  drain: {
    title: 'Drain a node',
    about: 'It gives up its slots and stays, at weight 0.',
    Fields: NodeSelect,
    read: (form) => ({ weights: { [textOf(form, 'node')]: 0 } }),
  },
  remove: {
    title: 'Remove a node',
    about: 'It gives up its slots and leaves the cluster.',
    Fields: NodeSelect,
    read: (form) => ({ removeNodes: [textOf(form, 'node')] }),
  },
  replace: {
    title: 'Replace a node',
    about: 'Another server takes over all its slots.',
    Fields: ReplaceFields,
    read: (form) => {
      const spare = textOf(form, 'spare');
      const addNodes = nodesOf(form);
      const replaceNodes = { [textOf(form, 'node')]: addNodes[0]?.id ?? spare };
      return spare ? { addSpares: [spare], replaceNodes } : { addNodes, replaceNodes };
    },
  },
  weights: {
    title: 'Change weights',
    about: 'A node of weight 2 gets twice the share.',
    Fields: WeightFields,
    read: (form, { nodes }) => ({
      weights: Object.fromEntries(
        nodes.flatMap(({ id, weight }) => {
          const wanted = numberOf(form, `weight-${id}`) ?? weight;
          return wanted === weight ? [] : [[id, wanted] as const];
        }),
      ),
    }),
  },
  strategy: {
    title: 'Change strategy',
    about: 'The slots are shared out by another rule.',
    Fields: ({ cluster }) => <StrategyFields current={cluster.strategy} />,
    read: (form, cluster) => ({ strategy: strategyOf(form, cluster.strategy) }),
  },
  balance: {
    title: 'Balance',
    about: 'Even out memory or traffic, as measured.',
    Fields: BalanceFields,
    read: (form) => ({ balanceBy: textOf(form, 'measure') as keyof typeof MEASURES }),
  },
  move: {
    title: 'Move slots',
    about: 'Chosen slots go to a chosen node.',
    Fields: (props) => (
      <div className="fields">
        <Field label="Slots" name="slots" placeholder="0-99, 512" required />
        <NodeSelect {...props} label="Move to" />
      </div>
    ),
    read: (form) => ({ moves: [{ slots: textOf(form, 'slots'), to: textOf(form, 'node') }] }),
  },
} satisfies Record<string, ChangeKind>;
