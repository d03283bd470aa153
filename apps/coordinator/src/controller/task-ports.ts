// All that a task which works on keys can see of its cluster, or ask of the controller.
import type { SlotMove } from '@slotwise/placement';
import type { Check, Migration } from '@slotwise/protocol';
import type { SlotTransfer } from '../decide/freezes.ts';
import type { MigrationEvent, SweepEvent } from '../decide/task-events.ts';
import type { Published } from '../model/published.ts';
import type { Cluster, ClusterNode, Handover, PlacedNode, Remap, StoredPlan } from '../model/records.ts';
import type { Replica } from '../model/replicas.ts';
import type { UseCounts } from '../model/seal.ts';
import type { WorkerLogin } from '../model/servers.ts';
import type { RemapSteps } from './change-mapping.ts';
import type { HandOverSteps } from './hand-over.ts';
import type { Progress } from './progress.ts';

/** What the checks of a plan may read. */
export interface CheckPort {
  readonly published: Published;
  readonly record: Cluster;
  liveNodes(): ClusterNode[];
  /** The counts from the last minutes of a node's primary, or of a replica that is up, oldest first. */
  earlierUseOf(node: string): readonly UseCounts[];
  earlierUseOfReplica(node: string, replica: Replica): readonly UseCounts[] | undefined;
}

export interface SweepPort {
  readonly published: Published;
  createWorker(node: string): Promise<WorkerLogin>;
  /** Resolves once these nodes have been checked, and so have the present map if they can be reached. */
  reconcile(nodes: readonly string[]): Promise<void>;
  /** Resolves once what follows from the event is committed. */
  report(event: SweepEvent): Promise<unknown>;
}

export interface MigrationPort extends SweepPort {
  readonly cluster: Cluster;
  readonly plan: StoredPlan;
  readonly moves: SlotMove[];
  /** The plan's change of the key mapping, until it is committed. `moves` then give the one slot that keys leave. */
  readonly remap: Remap | undefined;
  readonly handovers: readonly Handover[];
  readonly isChecked: boolean;
  readonly view: Readonly<Pick<Migration, 'state' | 'verify' | 'maxBytesPerSecond' | 'maxFreezeMs'>>;
  /** Fires when no more slots are to move. */
  readonly stopped: AbortSignal;
  /** What earlier attempts have learnt: how many slots one pass can hold, and whose stream has failed once. */
  readonly lessons: { slotsPerPass: number; failedStreams: Set<string> };
  readonly progress: Pick<Progress, 'enter' | 'waiting' | 'count' | 'show' | 'source'>;
  /** The planned moves whose slots have not reached their target. */
  remainingMoves(): SlotMove[];
  /** The managed replicas of a node that are up and may be promoted. */
  livingReplicasOf(node: string): Replica[];
  onMap(listener: (cluster: Cluster) => void): () => void;
  report(event: MigrationEvent): Promise<unknown>;

  /** Returns once the migration may work, and throws once it is to stop. */
  proceed(signal?: AbortSignal): Promise<void>;
  /** Waits for at most `ms`. It ends early when the migration's record changes, or another call's time is up. */
  sleep(ms: number, signal?: AbortSignal): Promise<void>;

  checkPlan(): Promise<Check[]>;
  /** Ends any trial, and adds the plan's new nodes with no slots once `inspect` has found them fit. */
  admitNodes(inspect: (nodes: PlacedNode[]) => Promise<{ runId: string }[]>): Promise<void>;
  seal(nodes: readonly string[]): Promise<void>;
  /** Throws if a node's Sentinels name another primary. */
  confirmPrimary(node: string): Promise<void>;
  /** Freezes slots, drains them and gives them to their targets. See `handOver`. */
  handOver(transfer: SlotTransfer, steps: HandOverSteps): Promise<number[] | undefined>;
  /** Freezes the slots whose names change, drains them and changes the mapping. See `changeMapping`. */
  changeMapping(steps: RemapSteps): Promise<boolean>;
}
