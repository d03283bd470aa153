import { SPREAD_LIMITS } from '../keys/spread.ts';
import { withoutProcessIds } from './job-systems.ts';
import { ANY_KEY, asId, distinct } from './key-shape.ts';

/** The calls of one command whose keys had the same shapes. */
export interface TrialCommand {
  /** Absent for database 0. */
  db?: number;
  /** In capitals. A transaction is `MULTI`, and a script `EVAL` or `FCALL`. */
  command: string;
  keys: string[];
  /** Whether the keys of each call had one slot by the mapping's rule alone, as they do with one hash tag. */
  sameSlot: boolean;
  /** Set for a transaction that watches nothing and only reads, stores or deletes whole values, as a cache's does. */
  batch?: true;
  /** Set for a transaction whose client would run it slot by slot. */
  split?: true;
  calls: number;
  /** In milliseconds since 1970. */
  lastSeenAt: number;
}

export interface TrialRecord {
  commands: TrialCommand[];
  /** Places in a key that have held too many different words to be part of a name, such as those of users' logins. */
  idPlaces: string[];
}

export const EMPTY_TRIAL: TrialRecord = { commands: [], idPlaces: [] };
export const TRIAL_MEMORY_MS = 7 * 24 * 3600 * 1000;
const MAX_NAMED_COMMANDS = 400;
/** Each database may also have an entry of other commands for each pair of `batch` and `split`. */
export const MAX_TRIAL_COMMANDS = MAX_NAMED_COMMANDS + 4 * SPREAD_LIMITS.databases;

const MAX_CHARACTERS = 48_000;
const MAX_ID_PLACES = 100;
/** An application has more first segments, such as `user` and `session`, than it has names under any one of them. */
const MAX_WORDS = { first: 100, later: 32 };

/** Gives the text by which equal entries are merged. */
export const identityOfCommand = (entry: Omit<TrialCommand, 'calls' | 'lastSeenAt'>): string =>
  JSON.stringify([
    entry.db ?? 0,
    entry.command,
    ...[entry.sameSlot, entry.batch, entry.split].map((is) => (is ? 1 : 0)),
    entry.keys,
  ]);

/** Identifies the position of a key's segment by its database, the segments before it and how many the key has. */
const placeOf = (db: number | undefined, segments: readonly string[], at: number) =>
  [`${db ? `${db}/` : ''}${segments.length}`, ...segments.slice(0, at)].join(':');

function withoutIds(db: number | undefined, shape: string, idPlaces: ReadonlySet<string>): string {
  const segments = shape.split(':');
  for (const [at, text] of segments.entries()) {
    if (!text.includes(ANY_KEY) && idPlaces.has(placeOf(db, segments, at))) segments[at] = asId(text);
  }
  return segments.join(':');
}

function merged(commands: readonly TrialCommand[], idPlaces: ReadonlySet<string>): TrialCommand[] {
  const entries = new Map<string, TrialCommand>();
  for (const command of commands) {
    const entry = {
      ...command,
      keys: distinct(withoutProcessIds(command.keys).map((shape) => withoutIds(command.db, shape, idPlaces))),
    };
    const { calls = 0, lastSeenAt = 0 } = entries.get(identityOfCommand(entry)) ?? {};
    entries.set(identityOfCommand(entry), {
      ...entry,
      calls: calls + entry.calls,
      lastSeenAt: Math.max(lastSeenAt, entry.lastSeenAt),
    });
  }
  return [...entries.values()];
}

function crowdedPlaces(commands: readonly TrialCommand[]): string[] {
  const words = new Map<string, Set<string>>();
  for (const { db, segments } of commands.flatMap(({ db, keys }) =>
    keys.map((key) => ({ db, segments: key.split(':') })),
  )) {
    for (const [at, text] of segments.entries()) {
      const place = placeOf(db, segments, at);
      words.set(place, (words.get(place) ?? new Set()).add(text));
    }
  }
  return [...words].flatMap(([place, { size }]) =>
    size > MAX_WORDS[place.includes(':') ? 'later' : 'first'] ? place : [],
  );
}

/** What does not fit becomes an entry of unknown keys, which only a whole database is sure to keep together. */
function withinLimits(commands: readonly TrialCommand[]): TrialCommand[] {
  let characters = 0;
  const fitting = commands.map((entry, index) => {
    characters += identityOfCommand(entry).length;
    const fits = characters <= MAX_CHARACTERS && index < MAX_NAMED_COMMANDS;
    return fits ? entry : { ...entry, command: 'OTHERS', keys: [ANY_KEY], sameSlot: false };
  });
  return merged(fitting, new Set());
}

/**
 * Drops the batches whose keys a client has begun to send with `splitTransactions`, since that is usually the same
 * program, restarted. One that still runs without the option reports them again, and then they stay.
 */
function withoutReplaced(earlier: readonly TrialCommand[], splits: readonly TrialCommand[]): TrialCommand[] {
  const known = new Set(earlier.map(identityOfCommand));
  const begun = splits.filter((entry) => !known.has(identityOfCommand(entry)));
  const isAmong = (entries: readonly TrialCommand[], db: number | undefined) => (shape: string) =>
    entries.some((entry) => entry.db === db && entry.keys.includes(shape));
  const all = [...splits, ...earlier.filter(({ split }) => split)];
  return earlier.filter(
    ({ db, keys, batch, split }) => !batch || split || !keys.some(isAmong(begun, db)) || !keys.every(isAmong(all, db)),
  );
}

export const recentCommands = ({ commands }: TrialRecord, now: number): TrialCommand[] =>
  commands.filter(({ lastSeenAt }) => now - lastSeenAt <= TRIAL_MEMORY_MS);

/** Adds commands to a record, and forgets those that were last seen over seven days ago. Its size is bounded. */
export function addToTrial(record: TrialRecord, seen: readonly TrialCommand[], now: number): TrialRecord {
  const idPlaces = new Set(record.idPlaces);
  let commands = [
    ...withoutReplaced(
      recentCommands(record, now),
      merged(
        seen.filter(({ batch, split }) => batch && split),
        idPlaces,
      ),
    ),
    ...seen,
  ];
  for (let known = -1; known < idPlaces.size;) {
    known = idPlaces.size;
    commands = merged(commands, idPlaces);
    for (const place of crowdedPlaces(commands)) if (idPlaces.size < MAX_ID_PLACES) idPlaces.add(place);
  }
  return { commands: withinLimits(commands), idPlaces: [...idPlaces] };
}
