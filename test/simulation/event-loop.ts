/** Resolves once no microtask is left. That holds only when it is called from a microtask, as it always is here. */
const afterMicrotasks = () => new Promise((resolve) => process.nextTick(resolve));

const START = Date.UTC(2030, 0, 1);

/** Simulated time, and the one source of chance in a run. Events run in order of time, then of scheduling. */
export class EventLoop {
  /** Milliseconds since the run began. */
  time = 0;
  steps = 0;
  /** A hash of every step so far, which is the same whenever a seed is replayed. */
  digest = 0;
  #state;
  #queue = [];

  constructor(seed, trace) {
    this.#state = Math.imul(seed, 0x9e3779b1) ^ Math.floor(seed / 2 ** 32);
    this.trace = trace && ((text) => trace(`${this.time.toFixed(2).padStart(9)}  ${text}`));
  }

  get now() {
    return START + this.time;
  }

  /** From 0 up to 1, by a counter that is put through an integer hash. */
  random() {
    let bits = (this.#state = (this.#state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  chance(probability) {
    return this.random() < probability;
  }

  between(least, most) {
    return least + this.random() * (most - least);
  }

  pick(items) {
    return items[Math.floor(this.random() * items.length)];
  }

  hex() {
    return Math.floor(this.random() * 2 ** 30).toString(16);
  }

  /** Mixes an outcome into the digest. */
  note(number) {
    this.digest = (Math.imul(this.digest, 31) + number) | 0;
  }

  /** `run` returns true if it has settled a promise, whose consequences must then run before the next event. */
  at(time, run) {
    const event = { time, run };
    // The queue is short and is kept latest first, so that the next event is at its end.
    const queue = this.#queue;
    let index = queue.length;
    for (; index > 0 && queue[index - 1].time <= time; index--) queue[index] = queue[index - 1];
    queue[index] = event;
    return event;
  }

  after(ms, run) {
    return this.at(this.time + ms, run);
  }

  /** Runs events until `isDone`, and gives false if the time limit comes first. */
  async runUntil(limit, isDone) {
    await Promise.resolve().then(afterMicrotasks);
    while (!isDone()) {
      if (!(this.#queue.at(-1)?.time <= limit)) return ((this.time = limit), false);
      const event = this.#queue.pop();
      if (!event.run) continue;
      this.time = Math.max(this.time, event.time);
      this.steps++;
      this.note(Math.floor(this.time * 1000));
      if (event.run() === true) await afterMicrotasks();
    }
    return true;
  }
}
