import { addToTrial, EMPTY_TRIAL, identityOfCommand, shapesOfCommand, type TrialCommand } from '@slotwise/placement';
import { type Argument, idOf } from '@slotwise/resp';
import type { Topology } from '../topology.ts';

/** New entries are counted in a plain Map, which is cheap. At this many they are merged into the bounded record. */
const MAX_UNMERGED = 1000;

/** Reports every form of EVAL as EVAL, and every form of FCALL as FCALL. */
const nameInTrial = (name: string) => (/^(eval|fcall)/.exec(name)?.[0] ?? name).toUpperCase();

/** The commands with several keys that ran in a trial and are not yet reported. It keeps no key and no value. */
export class TrialLog {
  #unmerged = new Map<string, TrialCommand>();
  #record = EMPTY_TRIAL;
  /** What has been logged lately, so that only something new brings the next report forward. */
  readonly #known = new Set<string>();

  constructor(private readonly onNewCommand: () => void) {}

  get isEmpty(): boolean {
    return this.#unmerged.size === 0 && this.#record.commands.length === 0;
  }

  note(name: string, keys: readonly Argument[], { ungroupedSlotOf }: Topology, db: number): void {
    if (keys.length < 2) return;
    const [firstId, firstSlot] = [idOf(keys[0]!), ungroupedSlotOf(keys[0]!)];
    if (keys.every((key) => idOf(key) === firstId)) return;
    const sameSlot = keys.every((key) => ungroupedSlotOf(key) === firstSlot);
    const seen = { ...(db !== 0 && { db }), command: nameInTrial(name), keys: shapesOfCommand(name, keys), sameSlot };
    const identity = identityOfCommand(seen);
    this.#unmerged.set(identity, {
      ...seen,
      calls: 1 + (this.#unmerged.get(identity)?.calls ?? 0),
      lastSeenAt: Date.now(),
    });
    if (this.#unmerged.size >= MAX_UNMERGED) this.putBack(this.take());
    if (this.#known.has(identity)) return;
    if (this.#known.size >= MAX_UNMERGED) this.#known.clear();
    this.#known.add(identity);
    this.onNewCommand();
  }

  take(): TrialCommand[] {
    const { commands, idPlaces } = addToTrial(this.#record, [...this.#unmerged.values()], Date.now());
    this.#unmerged = new Map();
    this.#record = { commands: [], idPlaces };
    return commands;
  }

  /** Restores commands whose report did not reach the coordinator. */
  putBack(commands: readonly TrialCommand[]): void {
    this.#record = addToTrial(this.#record, commands, Date.now());
  }
}
