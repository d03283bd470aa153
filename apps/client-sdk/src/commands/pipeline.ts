import { type Command, commandNamed } from '@slotwise/resp';
import { Call, invalidArgumentError, type ReplyForm, type SendTransaction } from '@slotwise/router';
import { traceBatch } from '../telemetry/tracing.ts';
import { argumentsOf } from './arguments.ts';
import { withCallback, type Callback, RUN, type Runner, withCommands } from './methods.ts';
import type { CommandTarget } from './run.ts';
import { replyTransformerOf } from './transformers.ts';

type Outcome = [error: Error] | [error: null, reply: unknown];

const MULTI = commandNamed('multi');
const EXEC = commandNamed('exec');

/** ioredis's pipeline: commands queue until `exec`, which gives `[error, reply]` for each. They may go to any nodes. */
export class Pipeline extends withCommands<object>() implements Runner {
  readonly #calls: Call[] = [];
  #outcomes!: Outcome[];
  #callbacks: Map<number, Callback> | undefined;
  #inTransaction = false;
  #unsettled = 0;
  #onSettled: ((outcomes: Outcome[]) => void) | undefined;
  #result: Promise<unknown> | undefined;
  readonly #target: CommandTarget;
  readonly #isTransaction: boolean;
  readonly #send: SendTransaction | undefined;

  constructor(target: CommandTarget, isTransaction: boolean, commands?: unknown[][], send?: SendTransaction) {
    super();
    this.#target = target;
    this.#isTransaction = isTransaction;
    this.#send = send;
    Object.assign(this, target.addedMethods);
    if (isTransaction) this[RUN](MULTI, [], 'text', undefined);
    if (commands) this.addBatch(commands);
  }

  addBatch(commands: unknown[][]): this {
    for (const [name, ...args] of commands) {
      const method = (this as Record<string, unknown>)[String(name)];
      if (typeof method !== 'function') throw new TypeError(`There is no command method named ${String(name)}.`);
      method.apply(this, args);
    }
    return this;
  }

  get length(): number {
    return this.#calls.length;
  }

  [RUN](command: Command, given: unknown[], form: ReplyForm, callback: Callback | undefined): this {
    if (this.#result) throw invalidArgumentError('This pipeline has been run. Start a new one.');
    const index = this.#calls.length;
    if (command.name === 'multi' || command.name === 'exec') this.#inTransaction = command.name === 'multi';
    if (typeof callback === 'function') (this.#callbacks ??= new Map()).set(index, callback);
    const call = new Call(command, argumentsOf(command, given), form, this.#resolve, this.#reject, index);
    call.transformReply = replyTransformerOf(command);
    this.#calls.push(call);
    return this;
  }

  readonly #resolve = (reply: unknown, index: number) => this.#record([null, reply], index);
  readonly #reject = (error: Error, index: number) => this.#record([error], index);

  #record(outcome: Outcome, index: number): void {
    this.#outcomes[index] = outcome;
    const callback = this.#callbacks?.get(index);
    if (callback) process.nextTick(callback, ...outcome);
    if (--this.#unsettled === 0) this.#onSettled!(this.#outcomes);
  }

  /** Inside `pipeline().multi()`, this only ends the transaction. */
  exec(callback?: Callback): unknown {
    if (!this.#result && this.#inTransaction) {
      this[RUN](EXEC, [], 'text', this.#isTransaction ? undefined : callback);
      if (!this.#isTransaction) return this;
    }
    this.#result ??= this.#isTransaction
      ? traceBatch('multi', this.length - 2, () => this.#run().then(outcomesOfTransaction))
      : traceBatch('pipeline', this.length, () => this.#run());
    return withCallback(callback, this.#result);
  }

  /** Is the same as `exec`. As in ioredis, each reply has the type that its own command asked for. */
  execBuffer(callback?: Callback): unknown {
    return this.exec(callback);
  }

  #run(): Promise<Outcome[]> {
    return new Promise((resolve) => {
      const calls = this.#calls;
      this.#onSettled = resolve;
      this.#unsettled = calls.length;
      this.#outcomes = new Array<Outcome>(calls.length);
      if (calls.length === 0) resolve([]);
      for (let index = 0; index < calls.length; index++) {
        const call = calls[index]!;
        call.issueNow();
        if (call.command.name !== 'multi') {
          this.#target.dispatcher.submit(call);
          continue;
        }
        const first = index + 1;
        while (calls[index]!.command.name !== 'exec') index++;
        const commands = calls.slice(first, index);
        this.#target.dispatcher.transact(call, commands, calls[index]!, this.#send);
        for (const { command, args } of commands) if (command.name === 'select') this.#target.onRefusedSelect(args);
      }
    });
  }
}

function outcomesOfTransaction(outcomes: Outcome[]): Outcome[] | null {
  const [error, replies] = outcomes.at(-1)! as [Error | null, unknown[] | null];
  if (!error) return replies && replies.map((reply) => (reply instanceof Error ? [reply] : [null, reply]));
  const previousErrors = outcomes.map(([each]) => each).filter((each) => each && each !== error);
  throw Object.assign(error, { previousErrors });
}
