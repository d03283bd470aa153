/** The most commands that one connection has under way. A power of two. */
const MAX_WINDOW = 1024;
const FIRST_WINDOW = 32;
/** The commands under way should hold about this much, in their requests and in their replies. */
const WINDOW_BYTES = 8 << 20;
/** Joining replies copies them, which past this size costs more than another write. */
const WRITE_BYTES = 64 << 10;

/**
 * Puts replies back in the order of their requests, and decides how many may be awaited. A node's connection is
 * shared and cannot be paused for one client, so the only back-pressure is to ask for less: the window grows while
 * replies are small, and shrinks at once after a large one.
 */
export class ReplyQueue {
  /** The size of the requests that are under way, and of the replies that wait for earlier ones. */
  bufferedBytes = 0;
  /** The replies that are ready, joined so that they leave in one write. */
  #output = '';
  #window = FIRST_WINDOW;
  /** The three arrays are a ring, in which the oldest request is at `#first`. */
  #first = 0;
  #count = 0;
  readonly #replies: (string | undefined)[] = [];
  readonly #requestSizes: number[] = [];
  readonly #endsBatch: boolean[] = [];

  constructor(private readonly client: { write(bytes: string | Buffer): void }) {}

  get isIdle(): boolean {
    return this.#count === 0;
  }

  get isFull(): boolean {
    return this.#count >= this.#window || this.bufferedBytes > WINDOW_BYTES;
  }

  /** Reserves a place in the ring for the reply to a new request, and returns its index. */
  reserve(requestSize: number): number {
    const place = (this.#first + this.#count++) & (MAX_WINDOW - 1);
    this.#replies[place] = undefined;
    this.#requestSizes[place] = requestSize;
    this.#endsBatch[place] = false;
    this.bufferedBytes += requestSize;
    return place;
  }

  /** Marks the newest request as the last of those that were started together. */
  endBatch(): void {
    if (this.#count > 0) this.#endsBatch[(this.#first + this.#count - 1) & (MAX_WINDOW - 1)] = true;
  }

  /** Stores a reply, and returns whether a whole batch is now ready to write. A Buffer may be reused afterwards. */
  fill(place: number, given: string | Buffer): boolean {
    if (given.length * this.#window > WINDOW_BYTES) this.#window = Math.ceil(WINDOW_BYTES / given.length);
    else if (this.#window < MAX_WINDOW) this.#window++;
    const reply = typeof given === 'string' ? given : this.#writeOrCopy(place, given);
    this.bufferedBytes += reply.length - this.#requestSizes[place]!;
    const replies = this.#replies;
    replies[place] = reply;
    if (place !== this.#first) return false;
    let hasBatch = false;
    for (let next: string | undefined = reply; next !== undefined; next = replies[place]) {
      this.append(next);
      this.bufferedBytes -= next.length;
      replies[place] = undefined;
      hasBatch ||= this.#endsBatch[place]!;
      // An idle ring starts over, so that the arrays of a client that does not pipeline stay short.
      place = --this.#count === 0 ? 0 : (place + 1) & (MAX_WINDOW - 1);
    }
    this.#first = place;
    return hasBatch || this.#count === 0;
  }

  /** Writes a long reply at once if it is next in order. Otherwise returns a copy of it to keep until its turn. */
  #writeOrCopy(place: number, reply: Buffer): string {
    if (place !== this.#first) return reply.toString('latin1');
    this.write();
    this.client.write(reply);
    return '';
  }

  /** Lets go of the replies that wait for earlier ones. */
  discardReplies(): void {
    for (const [place, reply] of this.#replies.entries()) {
      if (reply === undefined) continue;
      this.bufferedBytes -= reply.length;
      this.#replies[place] = '';
    }
  }

  /** Appends to the output. A pub/sub message comes straight here, since it answers no request. */
  append(bytes: string): void {
    if (this.#output.length + bytes.length > WRITE_BYTES) this.write();
    this.#output += bytes;
  }

  write(): void {
    if (this.#output !== '') this.client.write(this.#output);
    this.#output = '';
  }
}
