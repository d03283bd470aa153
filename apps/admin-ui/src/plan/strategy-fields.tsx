import { DEFAULT_LOAD_FACTOR, DEFAULT_VIRTUAL_NODES } from '@slotwise/placement';
import type { ClusterView } from '@slotwise/protocol';
import { useDraftState } from '../ui/draft.tsx';
import { type Choice, Choices, Field, numberOf, textOf } from '../ui/form.tsx';

type Strategy = ClusterView['strategy'];

const STRATEGIES: Record<Strategy['type'], Choice> = {
  slots: { title: 'Slots', about: 'Exact balance and the fewest moves. Suits most clusters.' },
  ring: { title: 'Ring', about: 'Consistent hashing with virtual nodes.' },
  range: { title: 'Range', about: 'Neighbouring ids or keys stay on one node.' },
  rendezvous: { title: 'Rendezvous', about: 'Weighted, and nothing moves between the nodes that stay.' },
  jump: { title: 'Jump', about: 'No weights, and only the newest node can leave.' },
  maglev: { title: 'Maglev', about: 'Almost exact balance, for a few extra moves.' },
  modulo: { title: 'Modulo', about: 'The baseline: any change moves most keys.' },
};

export function strategyOf(form: FormData, current?: Strategy): Strategy {
  const type = textOf(form, 'strategy') as Strategy['type'];
  if (type !== 'ring') return { type };
  const virtualNodes = numberOf(form, 'virtual-nodes');
  // A preset has no field. It fixes the number of points, so it stays until a number is given.
  const preset = current?.type === 'ring' && !virtualNodes ? current.preset : undefined;
  return { type, preset, virtualNodes, boundedLoad: numberOf(form, 'bounded-load') };
}

export function StrategyFields({ current = { type: 'slots' } }: { current?: Strategy }) {
  const [type, setType] = useDraftState('strategy', current.type);
  const ring = current.type === 'ring' ? current : undefined;
  return (
    <>
      <Choices label="Strategy" name="strategy" choices={STRATEGIES} value={type} onChange={setType} />
      {type === 'ring' && (
        <div className="fields">
          <Field
            label="Virtual nodes"
            hint="Points on the ring for a node of weight 1. More points even the shares."
            name="virtual-nodes"
            type="number"
            min={1}
            placeholder={ring?.preset ?? String(DEFAULT_VIRTUAL_NODES)}
            defaultValue={ring?.virtualNodes}
          />
          <Field
            label="Load bound"
            hint={`No node gets more than this many times its fair share, such as ${DEFAULT_LOAD_FACTOR}.`}
            name="bounded-load"
            type="number"
            min={1}
            step="any"
            placeholder="None"
            defaultValue={ring?.boundedLoad === true ? DEFAULT_LOAD_FACTOR : ring?.boundedLoad || undefined}
          />
        </div>
      )}
    </>
  );
}
