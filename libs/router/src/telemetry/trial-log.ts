import {
  addToTrial,
  ANY_KEY,
  EMPTY_TRIAL,
  identityOfCommand,
  ShapeCounter,
  shapesOfCommand,
  type ShapeCalls,
  shapeOfKey,
  type TrialCommand,
} from '@slotwise/placement';
import { type Argument, idOf } from '@slotwise/resp';
import type { Topology } from '../topology.ts';

/** New entries are counted in a plain Map, which is cheap. At this many they are merged into the bounded record. */
const MAX_UNMERGED = 1000;

/** Reports every form of EVAL as EVAL, and every form of FCALL as FCALL. */
const nameInTrial = (name: string) => (/^(eval|fcall)/.exec(name)?.[0] ?? name).toUpperCase();

/** The commands with which a cache reads, stores and deletes its values. */
const CACHE_COMMAND = /^(m?get|m?set|p?setex|del|unlink|exists|p?expire(at)?|p?ttl|hm?[gs]et|hgetall)$/;

type Traits = Pick<TrialCommand, 'batch' | 'split'>;

export const traitsOfTransaction = (commands: readonly string[], maySplit: boolean): Traits => ({
  ...(commands.every((name) => CACHE_COMMAND.test(name)) && { batch: true }),
  ...(maySplit && { split: true }),
});

/** The commands with several keys that ran in a trial and are not yet reported. It keeps no key and no value. */
export class TrialLog {
  #unmerged = new Map<string, TrialCommand>();
  #record = EMPTY_TRIAL;
  #calls = new ShapeCounter();
  /** What has been logged lately, so that only something new brings the next report forward. */
  readonly #known = new Set<string>();

  constructor(private readonly onNewCommand: () => void) {}

  get isEmpty(): boolean {
    return this.#unmerged.size === 0 && this.#record.commands.length === 0;
  }

  note(name: string, keys: readonly Argument[], { ungroupedSlotOf }: Topology, db: number, traits?: Traits): void {
    if (keys.length < 2) return;
    const [firstId, firstSlot] = [idOf(keys[0]!), ungroupedSlotOf(keys[0]!)];
    if (keys.every((key) => idOf(key) === firstId)) return;
    const sameSlot = keys.every((key) => ungroupedSlotOf(key) === firstSlot);
    this.#add(db, { command: nameInTrial(name), keys: shapesOfCommand(name, keys), sameSlot, ...traits });
  }

  /** Logs a command that may touch keys which it does not name. Only a whole database lets it run after a split. */
  noteUnnamedKeys(name: string, db: number): void {
    this.#add(db, { command: nameInTrial(name), keys: [ANY_KEY], sameSlot: false });
  }

  #add(db: number, command: Omit<TrialCommand, 'calls' | 'lastSeenAt'>): void {
    const seen = { ...(db !== 0 && { db }), ...command };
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

  /** Counts sampled calls by the shape of their key. Keys without an id cannot be spread, so they go unnamed. */
  countCalls(db: number, key: Argument, calls: number): void {
    const shape = shapeOfKey(key);
    this.#calls.add({ db, shape: shape.includes('*') ? shape : '', calls });
  }

  takeCalls(): ShapeCalls[] | undefined {
    const busiest = this.#calls.busiest();
    this.#calls = new ShapeCounter();
    return busiest.length > 0 ? busiest : undefined;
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
