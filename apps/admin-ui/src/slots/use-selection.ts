import { formatSlots, parseSlots } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { useNavigate, useSearch } from '@tanstack/react-router';
import { useMemo, useState } from 'react';
import { useDraftState } from '../ui/draft.tsx';

/** A longer list would make a URL that the coordinator refuses on reload. */
const MAX_LENGTH_IN_URL = 2000;

export interface Selection {
  /** The list as it was typed or dragged. */
  text: string;
  slots: number[];
  /** Why `text` is no list of slots. */
  problem?: string;
  /** Shows these slots as selected, while a drag or a held key is still changing them, and returns their list. */
  show: (slots: Iterable<number>) => string;
  /** Selects, and writes the selection to the URL. */
  keep: (text: string) => void;
}

export function useSelection(): Selection {
  const search = useSearch({ from: '/clusters/$name/slots' });
  const navigate = useNavigate({ from: '/clusters/$name/slots' });
  const [kept, setKept] = useDraftState('selection', '');
  const [text, setText] = useState(search.select ?? kept);
  const parsed = useMemo(() => {
    try {
      return { slots: parseSlots(text) };
    } catch (error) {
      return { slots: [], problem: messageOf(error) };
    }
  }, [text]);

  return {
    text,
    ...parsed,
    show(slots) {
      const list = formatSlots(slots);
      setText(list);
      return list;
    },
    keep(next) {
      setText(next);
      setKept(next);
      const select = next.length <= MAX_LENGTH_IN_URL ? next : undefined;
      void navigate({ search: { ...search, select }, replace: true, resetScroll: false });
    },
  };
}
