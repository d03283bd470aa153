import { SLOT_COUNT } from '@slotwise/placement';
import { type ComponentProps, type KeyboardEvent, type PointerEvent, useRef, useState } from 'react';
import { clampSlot, COLUMNS, slotAt, slotsBetween } from '../grid/geometry.ts';
import type { Selection } from './use-selection.ts';

const STEPS: Record<string, number> = {
  ArrowLeft: -1,
  ArrowRight: 1,
  ArrowUp: -COLUMNS,
  ArrowDown: COLUMNS,
  PageUp: -8 * COLUMNS,
  PageDown: 8 * COLUMNS,
  Home: -SLOT_COUNT,
  End: SLOT_COUNT,
};

/** A selection being dragged to a node: where the pointer is, and the node under it. */
export interface DraggedSelection {
  x: number;
  y: number;
  over?: string;
}

/** A drag either moves the selection, or adds the slots between its anchor and the pointer to `base`. */
interface Gesture {
  movesSelection: boolean;
  anchor: number;
  base: number[];
}

const nodeUnder = ({ clientX, clientY }: PointerEvent) =>
  document.elementFromPoint(clientX, clientY)?.closest<HTMLElement>('[data-node]')?.dataset.node;

/**
 * Makes a grid selectable by pointer and by keyboard. Where `onDrop` is given, a drag that begins inside the
 * selection carries it to an element with `data-node`.
 */
export function useGestures(selection: Selection, onDrop?: (node: string) => void) {
  const gesture = useRef<Gesture>(undefined);
  const keyAnchor = useRef<number>(undefined);
  const [cursor, setCursor] = useState<number>();
  const [dragged, setDragged] = useState<DraggedSelection>();

  const extend = ({ base, anchor }: Gesture, slot: number) => selection.show([...base, ...slotsBetween(anchor, slot)]);
  const endGesture = () => {
    gesture.current = undefined;
    setDragged(undefined);
  };
  const dropCursor = () => {
    keyAnchor.current = undefined;
    setCursor(undefined);
  };

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === 'Escape') {
      endGesture();
      dropCursor();
      return selection.keep('');
    }
    const step = STEPS[event.key];
    if (step === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    const from = cursor ?? selection.slots[0];
    // With nothing selected, the first arrow lands on slot 0.
    const to =
      from === undefined && event.key.startsWith('Arrow') && !event.shiftKey ? 0 : clampSlot((from ?? 0) + step);
    keyAnchor.current = event.shiftKey ? (keyAnchor.current ?? from ?? 0) : to;
    setCursor(to);
    selection.show(slotsBetween(keyAnchor.current, to));
  }

  const control: ComponentProps<'div'> = {
    role: 'application',
    tabIndex: 0,
    onKeyDown,
    onKeyUp: (event) => event.key in STEPS && selection.keep(selection.text),
    onBlur: dropCursor,
    onPointerDown(event) {
      if (event.button !== 0) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      const anchor = slotAt(event);
      const adding = event.shiftKey || event.ctrlKey || event.metaKey;
      const movesSelection = onDrop !== undefined && !adding && selection.slots.includes(anchor);
      gesture.current = { movesSelection, anchor, base: adding ? selection.slots : [] };
      dropCursor();
      if (!movesSelection) extend(gesture.current, anchor);
    },
    onPointerMove(event) {
      if (gesture.current?.movesSelection) setDragged({ x: event.clientX, y: event.clientY, over: nodeUnder(event) });
      else if (gesture.current) extend(gesture.current, slotAt(event));
    },
    onPointerUp(event) {
      const ended = gesture.current;
      if (!ended) return;
      const node = nodeUnder(event);
      endGesture();
      if (!ended.movesSelection) selection.keep(extend(ended, slotAt(event)));
      else if (node !== undefined) onDrop?.(node);
      else if (ended.anchor === slotAt(event)) selection.keep('');
    },
    onPointerCancel: endGesture,
  };

  return { control, cursor, dragged };
}
