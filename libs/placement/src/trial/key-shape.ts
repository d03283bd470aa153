// A shape is a key with its ids taken out, such as `user:*:friends`. A `*` stands for any text without a colon, and a
// final `**` for any text at all. Nothing else in a shape is special, so it is also a pattern that matches its keys.
import type { Key } from '../keys/key-bytes.ts';

export const ANY_KEY = '**';
export const SHAPE_LIMITS = { length: 160, perCommand: 32 };

const MAX_SEGMENTS = 8;
const MAX_WORD_LENGTH = 24;
const utf8 = /* @__PURE__ */ new TextDecoder('utf-8', { ignoreBOM: true });

/** Runs of letters and digits, and characters that are special in a pattern or were not valid text. */
const TOKEN = /[\p{L}\p{M}\p{N}]+|[*?[\]\\\s\uFFFD]/gu;
const LEADING_WORDS = /^[_{]*(?:[a-z]{3,24}[-_./#|={]+)*/;
const TRAILING_WORDS = /(?:[-_./#|}]+[a-z]{3,24})*(?:\}|\p{Cc}+\d)?$/u;
const SET_ALGEBRA = /^([sz](inter|union|diff)|pf(count|merge))/;

/** A word such as `friends`, `v2` or `sendEmail`, and not a number, a hash or a random token. */
function isWord(token: string): boolean {
  if (token.length > MAX_WORD_LENGTH || !/^\p{L}/u.test(token)) return false;
  const countOf = (pattern: RegExp) => token.match(pattern)?.length ?? 0;
  const isRandomCase = token.length >= 8 && /[a-z]/.test(token) && countOf(/[A-Z]/g) > token.length * 0.3;
  return countOf(/\p{N}/gu) <= 2 && !isRandomCase;
}

function shapeOfSegment(segment: string): string {
  if (/^[a-z-]{0,24}$/.test(segment)) return segment;
  // An @ marks a mail address, except in the mailbox of a Celery worker.
  if (segment.includes('@') && !segment.includes('.pidbox'))
    return `${segment.startsWith('{') ? '{' : ''}*${segment.endsWith('}') ? '}' : ''}`;
  // Celery writes a queue's priority as one digit after a control character, which makes it part of the name.
  const isPriority = (at: number, token: string) => /^\p{Cc}\d$/u.test(segment.charAt(at - 1) + token);
  const ids = [...segment.matchAll(TOKEN)].filter(({ 0: token, index }) => !isWord(token) && !isPriority(index, token));
  const last = ids.at(-1);
  if (!last) return segment;
  const [before, after] = [segment.slice(0, ids[0]!.index), segment.slice(last.index + last[0].length)];
  return `${LEADING_WORDS.exec(before)![0]}*${TRAILING_WORDS.exec(after)![0]}`;
}

export function shapeOfKey(key: Key): string {
  const room = SHAPE_LIMITS.length - ANY_KEY.length;
  const text = typeof key === 'string' ? key : utf8.decode(key.subarray(0, 4 * room + 4));
  const segments = text.slice(0, room).split(':');
  if (text.length <= room && segments.length <= MAX_SEGMENTS) return segments.map(shapeOfSegment).join(':');
  return [...segments.slice(0, Math.min(MAX_SEGMENTS, segments.length) - 1).map(shapeOfSegment), ANY_KEY].join(':');
}

/** In `SINTER user:ada:friends user:bob:friends`, the segment that differs is an id although it looks like a word. */
function withoutNames(shapes: readonly string[]): string[] {
  const templatesOf = (shape: string) => {
    const segments = shape.split(':');
    return segments.slice(0, -1).map((_, at) => segments.map((text, i) => (i === at ? '*' : text)).join(':'));
  };
  const all = shapes.flatMap(templatesOf);
  const isShared = (template: string) => all.indexOf(template) !== all.lastIndexOf(template);
  return shapes.map((shape) => templatesOf(shape).find(isShared) ?? shape);
}

export const distinct = (shapes: readonly string[]): string[] => [...new Set(shapes)].sort();

/** The different shapes of one command's keys. Too many are cut back to their first segments. */
export function shapesOfCommand(name: string, keys: readonly Key[]): string[] {
  let shapes = distinct(keys.map(shapeOfKey));
  if (shapes.length > SHAPE_LIMITS.perCommand) {
    shapes = distinct(shapes.map((shape) => `${shape.slice(0, shape.indexOf(':') + 1)}${ANY_KEY}`));
    return shapes.length > SHAPE_LIMITS.perCommand ? [ANY_KEY] : shapes;
  }
  return SET_ALGEBRA.test(name) ? distinct(withoutNames(shapes)) : shapes;
}
