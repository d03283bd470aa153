import type { Strategy } from '@slotwise/placement';
import type { Check } from '@slotwise/protocol';
import type { Logger } from 'pino';
import type { ClusterNode, StoredPlan } from '../model/records.ts';
import type { Runtime } from '../model/runtime.ts';
import type { ReplicationSource, Servers, WorkerLogin } from '../model/servers.ts';
import type { Timings } from '../model/settings.ts';
import type { ClusterStore } from '../model/store.ts';
import type { ClusterController } from './cluster-controller.ts';
import type { MigrationPort, SweepPort } from './task-ports.ts';
import type { Term } from './term.ts';

/** The work on keys and tables that the controller starts, cancels and awaits, but does not do itself. */
export interface Tasks {
  /** Deletes every key in these databases of a `cache` server. */
  empty(login: WorkerLogin, databases: number[]): Promise<void>;
  /**
   * Clears a node of its keys of these slots, whose owner is dead. Those that may be last copies are set aside, unless
   * an operator has `ordered` their deletion.
   */
  purgeSlots(cluster: SweepPort, node: string, slots: ReadonlySet<number>, ordered?: boolean): Promise<void>;
  /** Deletes all keys but ours in these databases at one stroke, and gives their number, or nothing if it has no FLUSHDB. */
  flush(login: WorkerLogin, databases: number[]): Promise<number | undefined>;
  /** Deals with a node's keys of slots that it does not own, and clears its `needsSweep`. */
  sweep(cluster: SweepPort, node: string, signal: AbortSignal): Promise<void>;
  /** Has a server follow a primary or, with no source, stop replicating and keep its data. */
  replicate(login: WorkerLogin, source?: ReplicationSource): Promise<void>;
  /** Deletes the function libraries that SDKs keep their scripts in. */
  removeOurLua(login: WorkerLogin): Promise<void>;
  /** The table in which the other nodes have inherited the slots of the dead ones. */
  inheritSlots(question: {
    strategy: Strategy;
    nodes: ClusterNode[];
    current: readonly string[];
    dead: string[];
  }): Promise<readonly string[]>;
  /** Plans and starts a migration of these slots to a node. */
  startFailback(cluster: string, node: string, slots: string): Promise<void>;
  /** Asks the nodes, as a migration begins, whether its plan can work. */
  checkPlan(cluster: ClusterController, plan: StoredPlan): Promise<Check[]>;
  /** One try at all that is left of a migration. It trusts no copy made by an earlier one. */
  attempt(job: MigrationPort): Promise<void>;
  /** For a migration that was stopped: cleans up after the slots that moved, and takes the other copies off their targets. */
  tidy(job: MigrationPort, signal: AbortSignal): Promise<void>;
}

/** All that the controller knows of the world. The simulator gives it a model of each. */
export interface Ports {
  term: Term;
  store: ClusterStore;
  servers: Servers;
  tasks: Tasks;
  runtime: Runtime;
  timings: Timings;
  log: Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;
}
