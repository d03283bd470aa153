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
  #inUse = new AbortController();

  constructor(list: string) {
    this.#bases = parseAddresses(list);
  }

  get inOrder(): readonly string[] {
    return this.#bases;
  }

  /** Fires when the address that is in use now is given up for another. */
  get changed(): AbortSignal {
    return this.#inUse.signal;
  }

  use(base: string): void {
    const index = this.#bases.indexOf(base);
    if (index === 0) return;
    this.#bases = [...this.#bases.slice(index), ...this.#bases.slice(0, index)];
    this.#inUse.abort();
    this.#inUse = new AbortController();
  }
}
