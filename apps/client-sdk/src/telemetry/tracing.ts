import { tracingChannel } from 'node:diagnostics_channel';

/** A trace holds none of the command's arguments, since traces leave the process. */
export interface CommandTrace {
  command: string;
  cluster: string;
  /** Absent for database 0. */
  db?: number;
  /** Where the call was first routed. Set by the `end` event, and only for a call on one slot. */
  slot?: number;
  node?: string;
}

export interface BatchTrace {
  mode: 'pipeline' | 'multi';
  size: number;
}

export const commandTracing = tracingChannel<unknown, CommandTrace>('slotwise:command');
const batchTracing = tracingChannel<unknown, BatchTrace>('slotwise:batch');

export const traceCommand = <T>(context: CommandTrace, run: () => Promise<T>) =>
  commandTracing.tracePromise(run, context);

export const traceBatch = <T>(mode: BatchTrace['mode'], size: number, run: () => Promise<T>) =>
  batchTracing.tracePromise(run, { mode, size });
