import { addToTrial, EMPTY_TRIAL, identityOfCommand, shapesOfCommand, type TrialCommand } from '@slotwise/placement';
import { type Argument, idOf } from '@slotwise/resp';
import type { Topology } from '../topology.ts';

/** Entries gather in a plain table, which is cheap, and are folded into a bounded record at this many. */
const MOST_FRESH = 1000;

/** One name for the ways to run a script, and for the ways to run a function. */
const nameInTrial = (name: string) => (/^(eval|fcall)/.exec(name)?.[0] ?? name).toUpperCase();

/** The commands with several keys that ran in a trial and are not yet reported. It keeps no key and no value. */
export class TrialLog {
  #fresh = new Map<string, TrialCommand>();
  #record = EMPTY_TRIAL;
  /** What has been logged lately, so that only something new brings the next report forward. */
  readonly #known = new Set<string>();

  constructor(private readonly onNews: () => void) {}

  get isEmpty(): boolean {
    return this.#fresh.size === 0 && this.#record.commands.length === 0;
  }

  note(name: string, keys: readonly Argument[], { ungroupedSlotOf }: Topology): void {
    if (keys.length < 2) return;
    const [firstId, firstSlot] = [idOf(keys[0]!), ungroupedSlotOf(keys[0]!)];
    if (keys.every((key) => idOf(key) === firstId)) return;
    const sameSlot = keys.every((key) => ungroupedSlotOf(key) === firstSlot);
    const seen = { command: nameInTrial(name), keys: shapesOfCommand(name, keys), sameSlot };
    const identity = identityOfCommand(seen);
    this.#fresh.set(identity, { ...seen, calls: 1 + (this.#fresh.get(identity)?.calls ?? 0), lastSeenAt: Date.now() });
    if (this.#fresh.size >= MOST_FRESH) this.putBack(this.take());
    if (this.#known.has(identity)) return;
    if (this.#known.size >= MOST_FRESH) this.#known.clear();
    this.#known.add(identity);
    this.onNews();
  }

  take(): TrialCommand[] {
    const { commands, idPlaces } = addToTrial(this.#record, [...this.#fresh.values()], Date.now());
    this.#fresh = new Map();
    this.#record = { commands: [], idPlaces };
    return commands;
  }

  /** For commands whose report did not get through. */
  putBack(commands: readonly TrialCommand[]): void {
    this.#record = addToTrial(this.#record, commands, Date.now());
  }
}
