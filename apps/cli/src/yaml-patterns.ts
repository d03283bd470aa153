// Groups and databases in YAML. Their names and patterns are the user's own text, whatever they look like.
import { parseDatabase } from '@slotwise/placement';
import { messageOf } from '@slotwise/protocol';
import { isScalar, isSeq, type Pair, Scalar, type YAMLMap, YAMLSeq } from 'yaml';

/** A word that someone may mean as a setting, or patterns with only a comma or a space between them. */
const NOT_ONE_PATTERN = /^(whole|none|all|home|spread|true|false|yes|no)$|\*[,;]?\s|\*[,;].*\*/i;

export const isEmpty = (node: unknown) =>
  node === null || (isScalar(node) && (node.value === null || (node.type === 'PLAIN' && node.value === '')));

/** One pattern needs no list, and a block of text has one a line. */
function tidyPatterns(pair: Pair): void {
  const { value } = pair;
  if (isScalar(value)) {
    const isBlock = value.type === 'BLOCK_LITERAL';
    const lines = isBlock ? value.source!.split('\n').filter((line) => line.trim()) : [];
    const items = isBlock ? lines.map((source) => Object.assign(new Scalar(source), { source })) : [value];
    pair.value = Object.assign(new YAMLSeq(), { items, range: value.range });
  }
  for (const item of isSeq(pair.value) ? pair.value.items : []) asText(item);
}

function asText(item: unknown): void {
  if (isScalar(item) && !isEmpty(item)) item.value = item.source;
}

export function tidyGroups(groups: YAMLMap): void {
  for (const pair of groups.items) {
    asText(pair.key);
    tidyPatterns(pair);
  }
}

/** A database with nothing after it is whole. */
export function tidySpread(spread: YAMLMap, refuse: (node: Scalar, why: string) => Error): void {
  const seen = new Set<number>();
  for (const pair of spread.items) {
    const { key, value } = pair;
    if (!isScalar(key)) continue;
    let db;
    try {
      db = parseDatabase(key.source ?? '');
    } catch (error) {
      // A slip in the indentation can put an address here, and that may hold a password.
      throw refuse(key, key.source?.includes('@') ? 'This is not a database.' : messageOf(error));
    }
    if (seen.has(db)) throw refuse(key, `Database ${db} is given twice.`);
    seen.add(db);
    key.value = String(db);
    if (isScalar(value) && value.type === 'PLAIN' && NOT_ONE_PATTERN.test(value.source!)) {
      const forms = "[] to keep it whole, ['*'] to spread every key, or ['a:*', 'b:*']";
      throw refuse(key, `Give database ${db} a list of patterns: ${forms}.`);
    }
    if (isEmpty(value)) pair.value = new YAMLSeq();
    tidyPatterns(pair);
  }
}
