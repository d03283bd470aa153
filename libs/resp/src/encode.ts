// The encoders return bytes as a latin1 string, which is how a Frame holds them.
import { type Argument, idOf } from './argument.ts';
import { Frame, type Protocol } from './frame.ts';

export const OK = new Frame('+OK\r\n');

export function encodeString(value: Argument): string {
  const bytes = idOf(value);
  return `$${bytes.length}\r\n${bytes}\r\n`;
}

/** Replaces line ends in the message, since the text after one would be read as another reply. */
export const encodeError = (message: string): string => `-${idOf(message.replace(/[\r\n]/g, ' '))}\r\n`;

/** Encodes a frame, a string, an integer, null, or an array of these. */
export function encodeValue(value: unknown, protocol: Protocol): string {
  if (value instanceof Frame) return value.encoded;
  if (Array.isArray(value)) return `*${value.length}\r\n${encodeEach(value, protocol)}`;
  if (typeof value === 'number') return `:${value}\r\n`;
  if (value === null) return protocol === 3 ? '_\r\n' : '$-1\r\n';
  return encodeString(value as Argument);
}

function encodeEach(values: unknown[], protocol: Protocol): string {
  let text = '';
  for (const value of values) text += encodeValue(value, protocol);
  return text;
}

// RESP2 lacks the types below, and has an array or a string in place of each.

export function mapFrame(fields: Record<string, unknown>, protocol: Protocol): Frame {
  const flat = Object.entries(fields).flat();
  return new Frame(`${protocol === 3 ? `%${flat.length / 2}` : `*${flat.length}`}\r\n${encodeEach(flat, protocol)}`);
}

export const pushFrame = (parts: unknown[], protocol: Protocol): Frame =>
  new Frame(`${protocol === 3 ? '>' : '*'}${parts.length}\r\n${encodeEach(parts, protocol)}`);

export const verbatimFrame = (text: string, protocol: Protocol): Frame =>
  new Frame(protocol === 3 ? `=${encodeString(`txt:${text}`).slice(1)}` : encodeString(text));

export const nullArrayFrame = (protocol: Protocol): Frame => new Frame(protocol === 3 ? '_\r\n' : '*-1\r\n');
