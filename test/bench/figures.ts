export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const whole = (value) => Math.round(value).toLocaleString('en-US');

export const ratio = (value) => `${value.toFixed(2)}x`;

/** Prints rows of equal keys as a Markdown table. */
export function printTable(rows) {
  const columns = [...new Set(rows.flatMap(Object.keys))];
  const line = (cells) => console.log(`| ${cells.join(' | ')} |`);
  line(columns);
  line(columns.map(() => '---'));
  for (const row of rows) line(columns.map((column) => row[column] ?? ''));
  console.log();
}
