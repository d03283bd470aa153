export type Rgb = readonly [red: number, green: number, blue: number];

/** After Okabe and Ito's set for colour-blind readers, adjusted to hold on both a light and a dark page. */
const HUES: Rgb[] = [
  [43, 123, 196],
  [233, 160, 32],
  [18, 160, 124],
  [204, 121, 167],
  [116, 196, 238],
  [208, 88, 24],
  [222, 210, 84],
  [98, 70, 168],
];

/** The colour of a node that has left, whose ordinal is no longer known. */
const FORMER: Rgb = [140, 143, 150];

const mix = (from: Rgb, to: Rgb, part: number): Rgb =>
  from.map((channel, i) => Math.round(channel + (to[i]! - channel) * part)) as [number, number, number];

const NODE_COLOURS = [
  ...HUES,
  ...HUES.map((hue) => mix(hue, [255, 255, 255], 0.45)),
  ...HUES.map((hue) => mix(hue, [20, 20, 30], 0.35)),
];

/** A node keeps its colour for life. Past 24 nodes colours repeat, so a name always stands beside one. */
export const nodeColour = (ordinal: number | undefined): Rgb =>
  ordinal === undefined ? FORMER : NODE_COLOURS[ordinal % NODE_COLOURS.length]!;

/** Amounts are shown as the opacity of this one colour, which works for colour-blind readers and in both themes. */
export const HEAT: Rgb = [136, 92, 246];

export const css = (colour: Rgb) => `rgb(${colour.join(' ')})`;
