import { createContext, type ReactNode, use, useMemo } from 'react';
import { css, nodeColour, type Rgb } from './palette.ts';

export type ColourOf = (node: string) => Rgb;

const ColourContext = createContext<ColourOf>(() => nodeColour(undefined));

export const useColourOf = () => use(ColourContext);

/** Gives these nodes their colours below, on top of the nodes already known above. */
export function NodeColours(props: { nodes: readonly { id: string; ordinal: number }[]; children: ReactNode }) {
  const inherited = useColourOf();
  // Every poll brings new node objects; only a change of members should repaint the grids.
  const members = JSON.stringify(props.nodes.map(({ id, ordinal }) => [id, ordinal]));
  const colourOf = useMemo((): ColourOf => {
    const ordinals = new Map(JSON.parse(members) as [string, number][]);
    return (id) => (ordinals.has(id) ? nodeColour(ordinals.get(id)) : inherited(id));
  }, [members, inherited]);
  return <ColourContext value={colourOf}>{props.children}</ColourContext>;
}

export function Swatch({ id }: { id: string }) {
  return <span className="swatch" style={{ background: css(useColourOf()(id)) }} />;
}

/** A longer name may wrap, so that it never pushes a table's figures out of sight. */
const LONGEST_UNBROKEN = 12;

export const Name = ({ text }: { text: string }) =>
  text.length > LONGEST_UNBROKEN ? <span className="long-name">{text}</span> : text;

export function NodeName({ id }: { id: string }) {
  return (
    <span className="node">
      <Swatch id={id} />
      <Name text={id} />
    </span>
  );
}

/** A figure with a bar beside it, in the node's colour where it belongs to one. */
export function Meter({ part, node, children }: { part: number; node?: string; children: ReactNode }) {
  const colourOf = useColourOf();
  const background = node === undefined ? undefined : css(colourOf(node));
  return (
    <span className="meter">
      <span>{children}</span>
      <span className="track">
        <span style={{ width: `${Math.min(part || 0, 1) * 100}%`, background }} />
      </span>
    </span>
  );
}
