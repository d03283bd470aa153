import { SlotwiseError } from './errors.ts';

function baseOf(address: string): string {
  const text = /^https?:\/\//i.test(address) ? address : `http://${address}`;
  if (!URL.canParse(text)) {
    throw new SlotwiseError('invalid-request', 'The coordinator address must look like http://127.0.0.1:7070.');
  }
  const url = new URL(text);
  return url.origin + url.pathname.replace(/\/+$/, '');
}

/** Reads the addresses of one or more coordinators, parted by commas or spaces. */
export function parseAddresses(list: string): string[] {
  const bases = [...new Set((list.match(/[^\s,]+/g) ?? ['']).map(baseOf))];
  if (new Set(bases.map((base) => new URL(base).protocol)).size > 1) {
    throw new SlotwiseError('invalid-request', 'The coordinator addresses must be all http or all https.');
  }
  return bases;
}

/** The addresses of a deployment's coordinators. The one that answered last is tried first. */
export class Addresses {
  #bases: string[];
  readonly #listeners = new Set<() => void>();

  constructor(list: string) {
    this.#bases = parseAddresses(list);
  }

  get inOrder(): readonly string[] {
    return this.#bases;
  }

  /**
   * Calls `listener` whenever another address takes the place of the one in use. Gives a function that unsubscribes.
   */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  use(base: string): void {
    const index = this.#bases.indexOf(base);
    if (index === 0) return;
    this.#bases = [...this.#bases.slice(index), ...this.#bases.slice(0, index)];
    for (const listener of this.#listeners) listener();
  }
}
