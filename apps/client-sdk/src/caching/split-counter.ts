import { createKeyMapper, SLOT_COUNT } from '@slotwise/placement';
import { commandNamed } from '@slotwise/resp';
import { type Dispatcher, invalidArgumentError } from '@slotwise/router';
import { type CommandTarget, run } from '../commands/run.ts';

const MAX_PARTS = 256;

export interface SplitCounterOptions {
  /** How many keys share the count. Every user of a counter must give the same number. Default 16. */
  parts?: number;
}

const tagsByClient = new WeakMap<Dispatcher, Map<number, string[]>>();

/**
 * Returns hash tags spread evenly over the slots. They follow from the key mapping alone, so every client finds the
 * same.
 */
function tagsFor({ router }: Dispatcher, parts: number): string[] {
  const { keyMapping } = router.topology.map;
  if (keyMapping.type === 'lexical') {
    const usable = keyMapping.splits.filter((split) => !split.includes('}'));
    return Array.from(
      { length: parts },
      (_, part) => usable[Math.floor(((part + 0.5) * usable.length) / parts)] ?? 'c',
    );
  }
  // Groups are left out, since they can change and a counter's keys must not.
  const { slotOf } = createKeyMapper();
  const tags = new Array<string>(parts);
  for (let tried = 0, found = 0; found < parts; tried++) {
    const band = Math.floor((slotOf(`{c${tried}}`) * parts) / SLOT_COUNT);
    if (tags[band] === undefined) [tags[band], found] = [`c${tried}`, found + 1];
  }
  return tags;
}

/** One count held in several slots, so that no single node takes all of its increments. */
export class SplitCounter {
  readonly keys: readonly string[];
  readonly #target: CommandTarget;

  /** @internal */
  constructor(target: CommandTarget, key: string, { parts = 16 }: SplitCounterOptions = {}) {
    if (!Number.isInteger(parts) || parts < 1 || parts > MAX_PARTS) {
      throw invalidArgumentError(`A split counter has from 1 to ${MAX_PARTS} parts.`);
    }
    const { dispatcher } = target;
    const known = tagsByClient.get(dispatcher) ?? new Map<number, string[]>();
    tagsByClient.set(dispatcher, known);
    if (!known.has(parts)) known.set(parts, tagsFor(dispatcher, parts));
    this.keys = known.get(parts)!.map((tag, part) => `{${tag}}${key}:${part}`);
    this.#target = target;
  }

  /** Returns no total, since that would take a read of every part. */
  async incrby(amount: number): Promise<void> {
    const key = this.keys[Math.floor(Math.random() * this.keys.length)];
    await run(this.#target.dispatcher, commandNamed('INCRBY'), [key, amount]);
  }

  incr(): Promise<void> {
    return this.incrby(1);
  }

  async get(): Promise<number> {
    const counts = await run<(string | null)[]>(this.#target.dispatcher, commandNamed('MGET'), [...this.keys]);
    return counts.reduce((sum, count) => sum + Number(count), 0);
  }

  async del(): Promise<void> {
    await run(this.#target.dispatcher, commandNamed('DEL'), [...this.keys]);
  }
}
