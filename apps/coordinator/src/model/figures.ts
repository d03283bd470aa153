export const total = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0);

export const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;

export const megabytes = (bytes: number): string => `${(bytes / 2 ** 20).toFixed(1)} MB`;

/** The first `most` items, and how many are left out. */
export const firstOf = (items: readonly string[], most: number, separator = ', '): string =>
  items.slice(0, most).join(separator) + (items.length > most ? ` and ${items.length - most} more` : '');
