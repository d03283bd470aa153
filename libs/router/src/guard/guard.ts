import { GUARD_END, GUARD_START } from '@slotwise/protocol/wire';
import { type Argument, hasOnlyFirstKey, idOf } from '@slotwise/resp';
import { HIDDEN, libraryGuard, scriptGuard, withErrorMark } from './guard-lua.ts';

// The router sees only the keys that a script declares, and an ACL knows neither slots nor COPY's options. So code that
// could do more than it declares gets a guard, which checks each of its commands on the node.

const SHEBANG = /^#![^\n]*\n/;
const QUOTED_WORD = /(?<=['"])\w+(?=['"])/g;
const CALL_ON_DECLARED_KEY = /\bredis\.p?call\( *(['"])(\w+)\1 *, *KEYS\[\d+\] *[,)]/g;
const HARMLESS_MEMBER = /\bredis\.(error_reply|status_reply|sha1hex|log|LOG_\w+|replicate_commands)\b/g;
const REACHES_FURTHER = new RegExp(`\\b(${HIDDEN.join('|')})\\b`);

const isPlain = (word: string) => hasOnlyFirstKey(word.toLowerCase());

/** Whether each command of the script is spelled out as one on a declared key, with KEYS used in no other way. */
function keepsToItsKeys(text: string): boolean {
  const rest = text.replace(CALL_ON_DECLARED_KEY, (call, _, name: string) => (isPlain(name) ? ' ' : call));
  return !REACHES_FURTHER.test(rest.replace(HARMLESS_MEMBER, ' ')) && (rest === text || !/\bKEYS\b/.test(rest));
}

function insert(text: string, guard: (plain: string[]) => string): Buffer {
  const head = SHEBANG.exec(text)?.[0] ?? '';
  const plain = [...new Set(text.match(QUOTED_WORD))].filter(isPlain);
  return Buffer.from(head + GUARD_START + guard(plain) + GUARD_END + text.slice(head.length), 'latin1');
}

/** Adds the guard, which takes a `slotRule` as one more argument. Returns undefined if the script needs no guard. */
export function guardScript(source: Argument): Buffer | undefined {
  const text = idOf(source);
  return keepsToItsKeys(text) ? undefined : insert(text, scriptGuard);
}

/** Makes a script mark the errors that it returns. It would change the text of a syntax error, so EVAL goes without. */
export function markErrors(source: Argument): Buffer {
  const text = idOf(source);
  const head = SHEBANG.exec(text)?.[0] ?? '';
  return Buffer.from(head + withErrorMark(text.slice(head.length)), 'latin1');
}

/** Adds the guard. The rule for slots changes with the map, so the checked form of each function takes it with the call. */
export function guardLibrary(code: Argument): Argument {
  const text = idOf(code);
  return /^#!lua\s/i.test(text) && SHEBANG.test(text) ? insert(text, libraryGuard) : code;
}
