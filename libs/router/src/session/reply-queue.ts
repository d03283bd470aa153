/** The most commands that one connection has under way. A power of two. */
const MAX_WINDOW = 1024;
const FIRST_WINDOW = 32;
/** The commands under way should hold about this much, in their requests and in their replies. */
const WINDOW_BYTES = 8 << 20;

/**
 * Puts replies back in the order of their requests, and decides how many may be awaited. A node's connection is
 * shared and cannot be paused for one client, so the only back-pressure is to ask for less: the window grows while
 * replies are small, and shrinks at once after a large one.
 */
export class ReplyQueue {
  /** The replies that are ready to be written. */
  output = '';
  /** The size of the requests that are under way, and of the replies that wait for earlier ones. */
  heldBytes = 0;
  #window = FIRST_WINDOW;
  /** The two arrays are a ring, in which the oldest request is at `#first`. */
  #first = 0;
  #count = 0;
  readonly #replies: (string | undefined)[] = [];
  readonly #requestSizes: number[] = [];

  get isIdle(): boolean {
    return this.#count === 0;
  }

  get isFull(): boolean {
    return this.#count >= this.#window || this.heldBytes > WINDOW_BYTES;
  }

  /** Gives the place in which the reply to a new request belongs. */
  reserve(requestSize: number): number {
    const place = (this.#first + this.#count++) & (MAX_WINDOW - 1);
    this.#replies[place] = undefined;
    this.#requestSizes[place] = requestSize;
    this.heldBytes += requestSize;
    return place;
  }

  fill(place: number, reply: string): void {
    if (reply.length * this.#window > WINDOW_BYTES) this.#window = Math.ceil(WINDOW_BYTES / reply.length);
    else if (this.#window < MAX_WINDOW) this.#window++;
    this.heldBytes += reply.length - this.#requestSizes[place]!;
    const replies = this.#replies;
    if (place !== this.#first) return void (replies[place] = reply);
    for (let next: string | undefined = reply; next !== undefined; next = replies[place]) {
      this.output += next;
      this.heldBytes -= next.length;
      replies[place] = undefined;
      // An idle ring starts over, so that the arrays of a client that does not pipeline stay short.
      place = --this.#count === 0 ? 0 : (place + 1) & (MAX_WINDOW - 1);
    }
    this.#first = place;
  }
}
