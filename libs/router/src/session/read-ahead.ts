import { type Argument, type Command, ProtocolError, type RequestReader } from '@slotwise/resp';
import { SUBSCRIPTION_COMMANDS } from '../commands/subscriptions.ts';

const MOST_REQUESTS = 1000;

export interface Request {
  command: Command;
  args: Argument[];
  size: number;
  /** A SUBSCRIBE counts as pending until this is called. */
  onEnd?: () => void;
}

/** The requests behind a session's change of subscriptions. They are read early, so that each SUBSCRIBE counts as pending. */
export class ReadAhead {
  bytes = 0;
  readonly #requests: Request[] = [];
  /** Bad input is reported in its turn, after the requests before it. */
  #error: ProtocolError | undefined;

  get isEmpty(): boolean {
    return this.#requests.length === 0 && !this.#error;
  }

  /** Reads up to and including the first request that changes no subscription. `take` gives the reader's request. */
  fill(reader: RequestReader, take: () => Request): void {
    const requests = this.#requests;
    const goesOn = (last = requests.at(-1)) => !last || SUBSCRIPTION_COMMANDS.includes(last.command.name);
    try {
      while (!this.#error && requests.length < MOST_REQUESTS && goesOn() && reader.next()) {
        requests.push(take());
        this.bytes += reader.size;
      }
    } catch (error) {
      if (!(error instanceof ProtocolError)) throw error;
      this.#error = error;
    }
  }

  shift(): Request {
    const request = this.#requests.shift();
    if (!request) throw this.#error!;
    this.bytes -= request.size;
    return request;
  }
}
