import { checkHistory } from '../faults/checker/check.ts';

const codeOf = ({ code, message }) => code ?? /^ERR ([a-z-]+): /.exec(message)?.[1];

/** Records calls in the form that the history checker reads. */
export class History {
  calls = [];

  /** Resolves with the value, or with the code of the error. `make` gets an id that no other call has. */
  async record(fields, make) {
    const seq = this.calls.length;
    const call = { client: 'one', seq, arg: `#${seq}`, ...fields, start: performance.now() };
    this.calls.push(call);
    try {
      Object.assign(call, { value: await make(call.arg), outcome: 'ok' });
    } catch (error) {
      call.error = { code: codeOf(error), message: error.message };
      call.outcome = call.error.code === 'outcome-unknown' ? 'unknown' : 'failed';
    }
    call.end = performance.now();
    return call.error ? call.error.code : call.value;
  }

  add(key, make, client = 'one') {
    return this.record({ kind: 'counter', verb: 'add', key, client }, make);
  }

  count(redis, key, client = 'one') {
    return this.record({ kind: 'counter', verb: 'read', key, client }, async () => Number(await redis.get(key)));
  }

  write(redis, key, client = 'one') {
    return this.record({ kind: 'register', verb: 'write', key, client }, (id) => redis.set(key, id));
  }

  read(redis, key, client = 'one') {
    return this.record({ kind: 'register', verb: 'read', key, client }, () => redis.get(key));
  }

  /**
   * The rules that the history breaks. The checker lets a write of unknown outcome take effect at any later time, so
   * one whose value was read is given to it as having taken effect by when it failed.
   */
  violations(mayFail = ({ outcome }) => outcome === 'unknown') {
    const read = new Set(this.calls.filter(({ verb }) => verb === 'read').map(({ value }) => value));
    const isSeen = ({ verb, outcome, arg }) => verb === 'write' && outcome === 'unknown' && read.has(arg);
    const calls = this.calls.map((call) => (isSeen(call) ? { ...call, outcome: 'ok', error: undefined } : call));
    return checkHistory(calls, mayFail);
  }
}
