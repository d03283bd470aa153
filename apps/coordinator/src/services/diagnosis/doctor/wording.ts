export const percent = (share: number): string => `${Math.round(share * 100)}%`;
export const amount = (value: number): string => Math.round(value).toLocaleString('en');

/** The first few of a list, and how many more there are. */
export const some = (items: readonly string[], shown = 5): string =>
  items.slice(0, shown).join(', ') + (items.length > shown ? ` and ${amount(items.length - shown)} more` : '');
