import { type KeyMapper, SLOT_COUNT } from '@slotwise/placement';
import {
  type Argument,
  encodeWords,
  hasKeyFinder,
  isKnown,
  keyPlaces,
  type KeySpec,
  type RequestReader,
} from '@slotwise/resp';
import type { DbKey } from '../../redis/db-key.ts';
import { isReserved } from '../../redis/scan.ts';
import type { Worker } from '../../redis/worker.ts';
import type { Transfer } from '../transfer.ts';
import { ModuleValueError } from '../rdb/errors.ts';
import { ScanInsteadError } from './fallback.ts';
import type { Write } from './replay-batch.ts';
import * as rules from './write-rules.ts';

/** In place of a target's position: the slot does not move, it has been handed over, or the key is not the cluster's. */
const [STAYS, COMMITTED, FOREIGN] = [-1, -2, -3];

interface CommandFacts {
  /** Where its keys are, if only the source knows that. */
  declared: KeySpec | undefined;
  hasOneKey: boolean;
  isOfModule: boolean;
  /** For each target, whether it has the command. */
  isKnownTo: boolean[];
}

type CommandInfo = [name: string, arity: string, flags: string[], first: string, last: string, step: string];

/** Sorts the writes of a replication stream by target, and drops those that concern no moving key. */
export class WriteRouter {
  /** For each slot, the position of its target. */
  readonly positions = new Int16Array(SLOT_COUNT).fill(STAYS);
  readonly targets: Worker[];
  #writes: Write[][];
  count = 0;
  bytes = 0;
  /** The database that the stream has selected, and its mapper if it is listed. */
  #db = 0;
  #mapper: KeyMapper | undefined;
  #commandsOfTargets: Set<string>[] = [];
  readonly #facts = new Map<string, CommandFacts>();

  constructor(private readonly transfer: Transfer) {
    this.targets = [...new Set(transfer.slots.map((slot) => transfer.targetOf(slot)))];
    const positions = new Map(this.targets.map((target, position) => [target, position]));
    for (const slot of transfer.slots) this.positions[slot] = positions.get(transfer.targetOf(slot))!;
    this.#writes = this.targets.map(() => []);
    this.#select(0);
  }

  /** Call before the first `learn`. */
  async listCommandsOfTargets(): Promise<void> {
    const lists = await Promise.all(this.targets.map(({ connection }) => connection.call<string[]>('COMMAND', 'LIST')));
    this.#commandsOfTargets = lists.map((names) => new Set(names.map((name) => name.toLowerCase())));
  }

  /** From now on a write to these slots is only listed. Replayed, the source's clean-up would delete the live keys. */
  handOver(slots: readonly number[]): void {
    for (const slot of slots) this.positions[slot] = COMMITTED;
  }

  /** Gives each target's writes since the last call. */
  take(): Write[][] {
    const writes = this.#writes;
    this.#writes = this.targets.map(() => []);
    this.count = this.bytes = 0;
    return writes;
  }

  /** Whether `route` needs `learn` first. */
  isNew(name: string): boolean {
    return !this.#facts.has(name);
  }

  async learn(name: string): Promise<void> {
    const [info] = await this.transfer.source.connection.call<(CommandInfo | null)[]>('COMMAND', 'INFO', name);
    const [, , flags = [], first = 0, last = 0, step = 0] = info ?? [];
    const isFixed = !flags.includes('movablekeys') && !hasKeyFinder(name) && Number(first) > 0;
    this.#facts.set(name, {
      declared:
        isFixed && !isKnown(name) ? { first: Number(first), last: Number(last), step: Number(step) } : undefined,
      hasOneKey: isFixed && first === '1' && last === '1' && name !== 'move',
      isOfModule: flags.includes('module'),
      isKnownTo: this.#commandsOfTargets.map((names) => names.has(name)),
    });
  }

  /** Takes the command at which the reader stands. */
  route(reader: RequestReader): void {
    const { transfer } = this;
    const { name } = reader.command;
    if (rules.KEYLESS.has(name)) return;
    if (name === 'select') return this.#select(Number(String(reader.firstArgument)));
    if (name === 'flushdb' && !transfer.databases.includes(this.#db)) return;
    if (rules.FLUSHES.has(name)) throw new Error(`Node ${transfer.node} was flushed during the copy.`);
    const facts = this.#facts.get(name)!;
    const mapper = this.#mapper;
    if (facts.hasOneKey) {
      if (!mapper) return;
      if (transfer.sourceHasOtherKeys && this.positions[mapper.slotOf(reader.firstArgument)] === STAYS) return;
    }

    const args = reader.args();
    const otherDb = rules.databaseNamedIn(name, args);
    const keyAt = (place: number, db = this.#db): DbKey => ({ db, name: rules.bytesOf(args[place]!) });
    if (otherDb !== undefined) return this.#add(name, args, [keyAt(0), keyAt(name === 'move' ? 0 : 1, otherDb)], facts);
    if (!mapper) return;
    const separable = rules.SEPARABLE.get(name);
    if (separable) {
      const [sentAs, width] = separable;
      for (let at = 0; at < args.length; at += width) this.#add(sentAs, args.slice(at, at + width), [keyAt(at)], facts);
      return;
    }
    const places = facts.hasOneKey ? [0] : keyPlaces(name, args, facts.declared);
    if (places.length === 0) throw new ScanInsteadError(`It ran ${name.toUpperCase()}, whose keys are not known.`);
    this.#add(
      name,
      args,
      places.map((place) => keyAt(place)),
      facts,
      rules.bytesOf(reader.encoded),
    );
  }

  #select(db: number): void {
    this.#db = db;
    this.#mapper = this.transfer.keySpace.mapperOf(db);
  }

  #add(name: string, args: Argument[], keys: DbKey[], facts: CommandFacts, original?: Buffer): void {
    const slots = keys.map((key) => this.transfer.keySpace.mapperOf(key.db)?.slotOf(key.name) ?? FOREIGN);
    const positions = slots.map((slot, at) =>
      slot === FOREIGN || isReserved(keys[at]!.name) ? FOREIGN : this.positions[slot]!,
    );
    const position = positions[0]!;
    if (facts.isOfModule && positions.some((each) => each >= 0)) throw new ModuleValueError();
    this.transfer.sourceHasOtherKeys ||= positions.includes(STAYS);
    // Spreading shared fields into each write would cost as much as all the rest of its replay.
    const writeOf = (keys: DbKey[], slots: number[], encoded?: Buffer): Write => ({
      name,
      keys,
      slots,
      encoded,
      readsKeys: !rules.overwrites(name, args),
      keyExpiry: rules.keyExpiryIn(name, args),
      fieldExpiry: rules.fieldExpiryIn(name, args),
    });
    const hasOneTarget = positions.every((each) => each === position) && facts.isKnownTo[position];
    if (hasOneTarget && !rules.cannotBeReplayed(name, args)) {
      const sent = rules.withoutTrimLimit(name, args);
      const encoded = (sent === args && original) || encodeWords([name, ...sent]);
      return this.#push(position, writeOf(keys, slots, encoded));
    }
    for (const [at, key] of keys.entries()) {
      if (rules.onlyReads(name, at, keys.length)) continue;
      if (positions[at] === COMMITTED && !rules.DELETIONS.has(name)) this.transfer.markStale(key);
      if (positions[at]! >= 0) this.#push(positions[at]!, writeOf([key], [slots[at]!]));
    }
  }

  #push(position: number, write: Write): void {
    this.#writes[position]!.push(write);
    this.count++;
    this.bytes += write.encoded?.length ?? 0;
  }
}
