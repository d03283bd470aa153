// A shape is a key with its ids taken out, such as `user:*:friends`. A `*` stands for any text without a colon, and a
// `**` for any text at all. Nothing else in a shape is special, and it has a hash tag if its keys have one.
import type { Key } from '../keys/key-bytes.ts';

export const ANY_KEY = '**';
export const SHAPE_LIMITS = { length: 160, perCommand: 32 };

const MAX_SEGMENTS = 8;
const MAX_WORD_LENGTH = 24;
const ANY_TAGGED_KEY = '**{**}**';
const HASH_TAG = /^([^{]*)\{([^}]+)\}(.*)$/s;
/** A name such as `send mail` has a few words, and a text with more is taken for data. */
const FREE_TEXT = /(?: [^ ]*){4}/;
const utf8 = /* @__PURE__ */ new TextDecoder('utf-8', { ignoreBOM: true });

/** Runs of letters and digits, and characters that are special in a pattern or were not valid text. */
const TOKEN = /[\p{L}\p{M}\p{N}]+|[*?[\]\\\uFFFD]|[^\S ]/gu;
const LEADING_WORDS = /^[_{ ]*(?:[a-z]{3,24}[-_./#|={]+ *|[A-Za-z]{1,24} +)*/;
const TRAILING_WORDS = /(?:[-_./#|} ]+[a-z]{3,24})*(?:\}|\p{Cc}+\d)?$/u;
const SET_ALGEBRA = /^([sz](inter|union|diff)|pf(count|merge))/;

/** A word such as `friends`, `v2` or `sendEmail`, and not a number, a hash or a random token. */
function isWord(token: string): boolean {
  if (token.length > MAX_WORD_LENGTH || !/^\p{L}/u.test(token)) return false;
  const countOf = (pattern: RegExp) => token.match(pattern)?.length ?? 0;
  const isRandomCase = token.length >= 8 && /[a-z]/.test(token) && countOf(/[A-Z]/g) > token.length * 0.3;
  return countOf(/\p{N}/gu) <= 2 && !isRandomCase;
}

/** Takes a whole segment for an id, and keeps the braces of a hash tag. */
export const asId = (segment: string): string => segment.replace(/[^{}]+/g, '*');

export const hasTag = (shape: string): boolean => HASH_TAG.test(shape);
export const isFixed = (shape: string): boolean => !shape.includes('*');
export const plainStart = (pattern: string): string => /^[^*?[\\]*/.exec(pattern)![0];

/** The pattern that matches a shape's keys. A mapping drops the spaces around a pattern, so those go in brackets. */
export const patternOf = (shape: string): string => shape.replace(/\*+/g, '*').replace(/^ | $/g, '[ ]');

/** The whole segments without ids that all the shapes begin with, each with its colon. */
export function commonPrefix(shapes: readonly string[]): string {
  let prefix = plainStart(shapes[0]!);
  while (!shapes.every((shape) => shape.startsWith(prefix))) prefix = prefix.slice(0, -1);
  return prefix.slice(0, prefix.lastIndexOf(':') + 1);
}

function shapeOfSegment(segment: string): string {
  if (/^[a-z-]{0,24}$/.test(segment)) return segment;
  // An @ marks a mail address, except in the mailbox of a Celery worker.
  if ((segment.includes('@') && !segment.includes('.pidbox')) || FREE_TEXT.test(segment)) return asId(segment);
  // Celery writes a queue's priority as one digit after a control character, which makes it part of the name.
  const isPriority = (at: number, token: string) => /^\p{Cc}\d$/u.test(segment.charAt(at - 1) + token);
  const ids = [...segment.matchAll(TOKEN)].filter(({ 0: token, index }) => !isWord(token) && !isPriority(index, token));
  const last = ids.at(-1);
  if (!last) return segment;
  const [before, after] = [segment.slice(0, ids[0]!.index), segment.slice(last.index + last[0].length)];
  return `${LEADING_WORDS.exec(before)![0]}*${TRAILING_WORDS.exec(after)![0]}`;
}

function shapeOfText(text: string): string {
  const room = SHAPE_LIMITS.length - ANY_KEY.length;
  const segments = text.slice(0, room).split(':');
  // Django begins each key with a version, as in `:1:page`, which is no id.
  const shapeAt = (segment: string, at: number) =>
    at === 1 && /^:\d{1,2}:/.test(text) ? segment : shapeOfSegment(segment);
  if (text.length <= room && segments.length <= MAX_SEGMENTS) return segments.map(shapeAt).join(':');
  return [...segments.slice(0, Math.min(MAX_SEGMENTS, segments.length) - 1).map(shapeAt), ANY_KEY].join(':');
}

export function shapeOfKey(key: Key): string {
  const text = typeof key === 'string' ? key : utf8.decode(key);
  const shape = shapeOfText(text);
  const parts = hasTag(shape) ? undefined : HASH_TAG.exec(text)?.slice(1).map(shapeOfText);
  if (!parts) return shape;
  const tagged = `${parts[0]}{${parts[1]}}${parts[2]}`;
  return tagged.length <= SHAPE_LIMITS.length && hasTag(tagged) ? tagged : ANY_TAGGED_KEY;
}

/** In `SINTER user:ada:friends user:bob:friends`, the segment that differs is an id although it looks like a word. */
function withoutNames(shapes: readonly string[]): string[] {
  const templatesOf = (shape: string) => {
    const segments = shape.split(':');
    return segments.slice(0, -1).map((_, at) => segments.map((text, i) => (i === at ? asId(text) : text)).join(':'));
  };
  const all = shapes.flatMap(templatesOf);
  const isShared = (template: string) => all.indexOf(template) !== all.lastIndexOf(template);
  return shapes.map((shape) => templatesOf(shape).find(isShared) ?? shape);
}

export const distinct = (shapes: readonly string[]): string[] => [...new Set(shapes)].sort();

function cutBack(shape: string): string {
  const start = `${shape.slice(0, shape.indexOf(':') + 1)}${ANY_KEY}`;
  return hasTag(start) === hasTag(shape) ? start : ANY_TAGGED_KEY;
}

/** The different shapes of one command's keys. Too many are cut back to their first segments. */
export function shapesOfCommand(name: string, keys: readonly Key[]): string[] {
  let shapes = distinct(keys.map(shapeOfKey));
  if (shapes.length > SHAPE_LIMITS.perCommand) {
    shapes = distinct(shapes.map(cutBack));
    return shapes.length > SHAPE_LIMITS.perCommand ? [ANY_KEY] : shapes;
  }
  return SET_ALGEBRA.test(name) ? distinct(withoutNames(shapes)) : shapes;
}
