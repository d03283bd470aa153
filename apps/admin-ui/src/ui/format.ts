export { counted as plural } from '@slotwise/protocol';

const LOCALE = 'en-US';
const whole = new Intl.NumberFormat(LOCALE, { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat(LOCALE, { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat(LOCALE, { notation: 'compact', maximumSignificantDigits: 3 });
const percent = new Intl.NumberFormat(LOCALE, { style: 'percent', maximumFractionDigits: 1 });
const dateTime = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });

export const MEGABYTE = 1_000_000;
const BYTE_UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

export const formatCount = (value: number) => whole.format(value);
export const formatCompact = (value: number) => compact.format(value);
export const formatShare = (value: number) => percent.format(value);
/** Rounded down, so that 100% means finished. */
export const formatProgress = (part: number) => `${Math.floor(part * 100)}%`;
export const formatMs = (value: number) => `${short.format(value)} ms`;
export const formatRate = (value: number) => `${whole.format(value)}/s`;
export const formatTime = (time: string) => dateTime.format(new Date(time));
export const formatClock = (time: number) => clock.format(time);

/** The coordinator writes the times in its messages in UTC. This shows them in the reader's time zone. */
export const withLocalTimes = (text: string) =>
  text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g, (time) =>
    Number.isNaN(Date.parse(time)) ? time : formatTime(time),
  );

export const capitalise = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function formatBytes(bytes: number): string {
  let value = Math.round(bytes);
  let unit = 0;
  // From 999.5 on, three digits would round to "1,000".
  for (; value >= 999.5 && unit < BYTE_UNITS.length - 1; unit++) value /= 1000;
  return `${short.format(value)} ${BYTE_UNITS[unit]}`;
}

export function formatDuration(seconds: number): string {
  if (seconds < 1) return 'under 1 s';
  const rounded = Math.round(seconds);
  if (rounded < 60) return `${rounded} s`;
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  const minutes = Math.round(rounded / 60);
  return `${whole.format(Math.floor(minutes / 60))} h ${minutes % 60} min`;
}

/** "a, b and c", or the first few and a count of the rest. */
export function formatList(names: readonly string[], most = 4): string {
  const shown = names.length > most ? [...names.slice(0, most - 1), `${names.length - most + 1} more`] : names;
  return new Intl.ListFormat('en-GB').format(shown);
}

export const sumOf = <T>(items: readonly T[], amount: (item: T) => number) =>
  items.reduce((sum, item) => sum + amount(item), 0);

export const maxOf = <T>(items: readonly T[], amount: (item: T) => number) =>
  items.reduce((most, item) => Math.max(most, amount(item)), 0);
