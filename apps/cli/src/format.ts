import { whole } from '@slotwise/protocol';
import { escapeControls } from './terminal.ts';

export { counted, whole } from '@slotwise/protocol';

type Cell = string | number | undefined;

export function size(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}

export function duration(seconds: number): string {
  if (seconds < 90) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** A time on the local clock, in a form that options such as `--from` read back. */
export function time(at: string | number): string {
  const date = new Date(at);
  const aheadMs = -date.getTimezoneOffset() * 60_000;
  const offset = (aheadMs < 0 ? '-' : '+') + new Date(Math.abs(aheadMs)).toISOString().slice(11, 16);
  return new Date(date.getTime() + aheadMs).toISOString().slice(0, 19) + (aheadMs === 0 ? 'Z' : offset);
}

export const shortened = (text: string, most = 60): string =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

/** Aligned columns under their headings. Figures stand to the right, and a column with nothing in it is left out. */
export function table<Row>(
  rows: readonly Row[],
  columns: Record<string, (row: Row) => Cell>,
  none = 'None.',
): string[] {
  if (rows.length === 0) return [none];
  const filled = Object.entries(columns).flatMap(([heading, read]) => {
    const cells = rows.map(read).map((cell) => (typeof cell === 'number' ? whole(cell) : escapeControls(cell ?? '')));
    if (cells.every((cell) => cell === '')) return [];
    const isFigure =
      cells.every((cell) => /^(\d[\d,]*(\.\d+)?( ?[a-z%]+)?)?$/i.test(cell)) && !/^(ID|NODE|NAME|KEY)$/.test(heading);
    const width = cells.reduce((most, cell) => Math.max(most, cell.length), heading.length);
    return [[heading, ...cells].map((cell) => (isFigure ? cell.padStart(width) : cell.padEnd(width)))];
  });
  return Array.from({ length: rows.length + 1 }, (_, line) =>
    filled
      .map((column) => column[line])
      .join('  ')
      .trimEnd(),
  );
}
