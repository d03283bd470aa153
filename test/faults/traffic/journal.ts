import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';

/** Microseconds on a clock that all processes of a machine share. */
export const now = () => Number(process.hrtime.bigint() / 1000n);

/** What a call gives when it was turned down with no error, as a watched transaction can be. */
export const CONFLICT = Symbol('conflict');

/** The SDK's errors have these as fields, and a proxy's have them in their text. */
function detailsOf({
  message,
  code = /^ERR ([a-z-]+): /.exec(message)?.[1],
  node = / on node (\S+) /.exec(message)?.[1],
}) {
  return { message, code, node };
}

/** One client's calls, in a file. A call is written down before it is made, so a killed client leaves none out. */
export class Journal {
  #file;
  #seq = 0;

  constructor(path, client) {
    this.#file = openSync(path, 'a');
    this.client = client;
  }

  /** Records `call` as `make` runs it. `make` gets an id that no other call has. Gives the value, if there is one. */
  async record(call, make) {
    const { client } = this;
    const seq = ++this.#seq;
    const id = `${client}#${seq}`;
    const write = (fields) => writeSync(this.#file, `${JSON.stringify({ client, seq, ...fields })}\n`);
    write({ arg: id, ...call, start: now() });
    try {
      const value = await make(id);
      write({ end: now(), ...(value === CONFLICT ? { outcome: 'failed' } : { outcome: 'ok', value }) });
      return value;
    } catch (error) {
      const { code, message, node } = detailsOf(error);
      const outcome = code === 'outcome-unknown' ? 'unknown' : 'failed';
      write({ end: now(), outcome, error: { code, message, node } });
    }
  }

  close() {
    closeSync(this.#file);
  }
}

/** The history in a file that any number of journals wrote to. */
export function readHistory(path) {
  const calls = new Map();
  for (const line of readFileSync(path, 'utf8').split('\n').slice(0, -1)) {
    const fields = JSON.parse(line);
    const id = `${fields.client}#${fields.seq}`;
    calls.set(id, { outcome: 'unknown', end: Infinity, ...calls.get(id), ...fields });
  }
  return [...calls.values()];
}
