import { describeIssue, FOR_DESCRIBING, messageOf, type SlotwiseError } from '@slotwise/protocol';
import {
  type Document,
  type ErrorCode,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  type Scalar,
  visit,
} from 'yaml';
import type { z } from 'zod';
import { badInput } from './exit.ts';
import { isEmpty, tidyGroups, tidySpread } from './yaml-patterns.ts';

const words = (text: string) => text.split(' ');
/** YAML would read an id of 1.10 as 1.1, and 007 as 7. */
const TEXT_FIELDS = words('name id url urls zone advertise passwordFrom slots node splits sampleKeys trustedUsers');
const NUMBER_FIELDS = words('weight minLiveNodes virtualNodes boundedLoad maxId width');
const OTHER_FIELDS = words(
  'nodes purpose strategy keyMapping sentinel type preset ranges from to balanceBy groups spread trial replicas acknowledge',
);

const normalized = (field: string) => field.toLowerCase().replace(/[\s_-]/g, '');
const FIELDS = new Map([...TEXT_FIELDS, ...NUMBER_FIELDS, ...OTHER_FIELDS].map((field) => [normalized(field), field]));

/** To YAML, an unquoted [::1]:6379 is a list with something after it. */
const BARE_IPV6 = /^([ \t]*(?:-[ \t]+)?(?:\w+:[ \t]+)?)(\[[\da-f:.]*:[\da-f:.]*\]:\d+)(?=[ \t]*(?:#.*)?\r?$)/gim;
/** What comes before a line's value. Text copied from a web page has no-break spaces there. */
const LINE_START = /^[ \u00a0]*(?:-[ \u00a0]+)?(?:\w+\u00a0*:[ \u00a0]+)?/gm;
const DECIMAL = /^\d+(\.\d+)?$/;
const ISSUES_SHOWN = 10;
const CLEARER_ERRORS: Partial<Record<ErrorCode, string>> = {
  BAD_ALIAS: 'Quote a text that begins with *',
  MULTIPLE_DOCS: 'A file holds one document',
  MULTILINE_IMPLICIT_KEY: 'Expected "field: value", with a plain space after the colon',
};

/** Reads YAML or JSON leniently, and reports errors by line. They never quote a value, which may be a password. */
export class YamlInput {
  readonly #lines = new LineCounter();
  readonly #document: Document;

  /** `values: 'text'` is for another program's file: every value is read as text, and fields keep their spelling. */
  constructor(
    text: string,
    private readonly source: string,
    private readonly values: 'typed' | 'text' = 'typed',
  ) {
    const options = {
      lineCounter: this.#lines,
      prettyErrors: false,
      merge: true,
      schema: values === 'text' ? 'failsafe' : 'core',
    };
    const plain = text
      .replace(/\r\n?/g, '\n')
      .replace(LINE_START, (start) => start.replaceAll('\u00a0', ' '))
      .replace(BARE_IPV6, '$1"$2"');
    this.#document = parseDocument(plain, options);
    // Of several errors at one place, the last is the most specific.
    const { errors } = this.#document;
    const error = errors.findLast(({ pos }) => pos[0] === errors[0]!.pos[0]);
    if (error) {
      const reason = CLEARER_ERRORS[error.code] ?? error.message.replace(/(:| sequence) .*/s, '');
      throw badInput(`${this.#at(error.pos[0])}: ${reason}.`);
    }
    if (isEmpty(this.#document.contents)) throw badInput(`${source} is empty.`);
    this.#tidy();
  }

  #at(offset: number): string {
    return `${this.source}, line ${this.#lines.linePos(offset).line}`;
  }

  #tidy(): void {
    visit(this.#document, {
      Seq: (_, list) => void (list.items = list.items.filter((item) => !isEmpty(item))),
      Alias: (_, alias) => {
        if (!alias.resolve(this.#document))
          throw badInput(`${this.#at(alias.range![0])}: Quote a text that begins with *.`);
      },
      Map: (_, map, ancestors) => {
        const parent = ancestors.at(-1);
        const holder = this.values === 'typed' && isPair(parent) && isScalar(parent.key) && parent.key.value;
        if (holder === 'groups') return tidyGroups(map);
        if (holder === 'spread') return tidySpread(map, (node, why) => badInput(`${this.#at(node.range![0])}: ${why}`));
        map.items = map.items.filter(({ value }) => !isEmpty(value));
        if (this.values === 'text') return;
        const seen = new Set<string>();
        for (const { key, value } of map.items) {
          const field = isScalar(key) && typeof key.value === 'string' && FIELDS.get(normalized(key.value));
          if (!field) continue;
          if (seen.has(field)) throw badInput(`${this.#at(key.range![0])}: ${field} is given twice.`);
          seen.add((key.value = field));
          for (const item of isSeq(value) ? value.items : [value]) if (isScalar(item)) retype(field, item);
        }
      },
    });
  }

  /** Returns the file and line of a field, or of its nearest parent that is in the text. */
  placeOf(path: readonly PropertyKey[]): string {
    const parent: unknown = this.#document.getIn(path.slice(0, -1), true);
    const node = isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && key.value === path.at(-1))?.key
      : this.#document.getIn(path, true);
    if (path.length === 0) return this.source;
    return isNode(node) ? this.#at(node.range![0]) : this.placeOf(path.slice(0, -1));
  }

  refuse(path: readonly PropertyKey[], message: string): SlotwiseError {
    return badInput(`${this.placeOf(path)}: ${message}`);
  }

  /** Runs a check of one field, and puts that field's place before any error. */
  checked<T>(path: readonly PropertyKey[], check: () => T): T {
    try {
      return check();
    } catch (error) {
      throw this.refuse(path, messageOf(error));
    }
  }

  fits(schema: z.ZodType): boolean {
    return schema.safeParse(this.#content).success;
  }

  get #content(): unknown {
    return this.#document.toJS({ maxAliasCount: 10_000 }) as unknown;
  }

  /** Reads the whole text, or the field at a path. */
  read<T>(schema: z.ZodType<T>, at: readonly string[] = []): T {
    const content = at.reduce<unknown>((parent, field) => (parent as Record<string, unknown>)[field], this.#content);
    const result = schema.safeParse(content, FOR_DESCRIBING);
    if (result.success) return result.data;
    const complaints = result.error.issues.slice(0, ISSUES_SHOWN).map((issue) => {
      if (issue.code !== 'unrecognized_keys')
        return `${this.placeOf([...at, ...issue.path])}: ${describeIssue(issue, 'Its content')}`;
      const [key = ''] = issue.keys;
      // A slip in the punctuation can turn an address into a field's name.
      const field = /^[\w -]{1,40}$/.test(key) ? `no field ${key}` : 'no such field';
      return `${this.placeOf([...at, ...issue.path, key])}: There is ${field}.`;
    });
    throw badInput(complaints.join('\n'));
  }
}

function retype(field: string, scalar: Scalar): void {
  const { value, source } = scalar;
  if (TEXT_FIELDS.includes(field) && typeof value !== 'string') scalar.value = source;
  if (NUMBER_FIELDS.includes(field) && typeof value === 'string') {
    const digits = value.trim().replace(/(?<=\d)_(?=\d)/g, '');
    if (DECIMAL.test(digits)) scalar.value = Number(digits);
  }
}
