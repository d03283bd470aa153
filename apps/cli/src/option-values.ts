// Parsers for the values of options and arguments. Unlike commander's, their errors quote no text that may hold a
// password.
import type { NodeInput } from '@slotwise/protocol';
import type { z } from 'zod';
import { parseAddress, publicAddress } from '@slotwise/coordinator/address';
import { badInput } from './exit.ts';

export const numberIn =
  (option: string, least: number, most = Infinity, pattern = /^\d+$/) =>
  (text: string): number => {
    const value = pattern.test(text.trim()) ? Number(text) : NaN;
    if (value >= least && value <= most) return value;
    const range = most === Infinity ? `of ${least} or more` : `from ${least} to ${most}`;
    throw badInput(`${option} takes a number ${range}, not "${text}".`);
  };

export const weightOf = numberIn('A weight', 0, Infinity, /^\d*\.?\d+$/);

/** Collects the values of an option that may be repeated. */
export const repeatable =
  <T>(read: (text: string) => T | T[]) =>
  (text: string, earlier: T[] = []): T[] =>
    earlier.concat(read(text));

export const listOf = (text: string): string[] => text.split(/[\s,;]+/).filter(Boolean);

export const pairOf =
  (option: string, example: string) =>
  (text: string): { left: string; right: string } => {
    const [, left, right] = /^\s*([^=]*[^=\s])\s*=\s*(\S.*?)\s*$/s.exec(text) ?? [];
    if (left === undefined || right === undefined) throw badInput(`${option} is written like ${example}.`);
    return { left, right };
  };

/** Reads a byte rate such as 500000, 20MB or 1.5MiB/s. */
export function rateOf(text: string): number {
  const [, amount, unit = '', binary] = /^\s*(\d+(?:\.\d+)?)\s*(?:([kmg])(i)?)?b?(?:\/s)?\s*$/i.exec(text) ?? [];
  const rate = Math.round(
    Number(amount) * (binary ? 1024 : 1000) ** (unit ? 'kmg'.indexOf(unit.toLowerCase()) + 1 : 0),
  );
  if (rate >= 1) return rate;
  throw badInput(`A rate is bytes a second, such as 500000, 20MB or 1.5MiB, not "${text}".`);
}

/** Parses an ISO date and time, or HH:MM as the first time after `after` that the local clock shows it. */
export function timeOf(text: string, after = new Date()): string {
  const [, hours, minutes] = /^\s*([01]?\d|2[0-3]):([0-5]\d)\s*$/.exec(text) ?? [];
  if (hours) {
    const next = new Date(after);
    next.setHours(Number(hours), Number(minutes), 0, 0);
    if (next <= after) next.setDate(next.getDate() + 1);
    return next.toISOString();
  }
  const at = /^\s*\d{4}-\d\d-\d\d[T ]\d\d:\d\d/i.test(text) ? Date.parse(text.trim()) : NaN;
  if (!Number.isNaN(at)) return new Date(at).toISOString();
  throw badInput(`A time is written like 02:00 or 2030-01-31T02:00Z, not "${text}".`);
}

/** The id of a node that was given none: its host and port. */
export function idFromAddress(url: string): string {
  const { host, port } = parseAddress(url, 'a node');
  return `${host.startsWith(':') ? '0' : ''}${host}:${port}`;
}

/** Parses `id=address`, or an address alone. The id has no colon, so an `=` in a password is not mistaken for one. */
export function idAndAddressOf(text: string): { id: string | undefined; url: string } {
  const [, id, url = text] = /^\s*([^\s=:/@]+)\s*=(.*)$/s.exec(text) ?? [];
  return { id, url: url.trim() };
}

export function nodeOf(text: string): NodeInput {
  const { id, url } = idAndAddressOf(text);
  return { id: id ?? idFromAddress(url), url };
}

/** An address as the API shows it, without credentials. */
export const publicAddressOf = <Url extends string | undefined>(url: Url) =>
  (url && publicAddress(parseAddress(url, 'a server'))) as Url;

/** Parses an option's value written as one line of YAML or JSON. */
export async function parseInlineYaml<T>(
  option: string,
  text: string | undefined,
  schema: z.ZodType<T>,
): Promise<T | undefined> {
  if (text === undefined) return undefined;
  const { YamlInput } = await import('./yaml-input.ts');
  return new YamlInput(text, option).read(schema);
}
