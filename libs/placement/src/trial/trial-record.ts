import { ANY_KEY, distinct } from './key-shape.ts';

/** The calls of one command whose keys had the same shapes. */
export interface TrialCommand {
  /** Absent for database 0. */
  db?: number;
  /** In capitals. A transaction is `MULTI`, and a script `EVAL` or `FCALL`. */
  command: string;
  keys: string[];
  /** Whether the keys of each call had one slot without any group, as they do with one hash tag. */
  sameSlot: boolean;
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
export const MAX_TRIAL_COMMANDS = 400;

const MAX_CHARACTERS = 48_000;
const MAX_ID_PLACES = 100;
/** An application has more first segments, such as `user` and `session`, than it has names under any one of them. */
const MAX_WORDS = { first: 100, later: 32 };

/** Gives the text by which equal entries are merged. */
export const identityOfCommand = ({ command, keys, sameSlot }: Omit<TrialCommand, 'calls' | 'lastSeenAt'>): string =>
  JSON.stringify([command, sameSlot, keys]);

/** Identifies the position of a key's segment by the segments before it and by how many the key has. */
const placeOf = (segments: readonly string[], at: number) => [segments.length, ...segments.slice(0, at)].join(':');

function withoutIds(shape: string, idPlaces: ReadonlySet<string>): string {
  const segments = shape.split(':');
  for (const [at, text] of segments.entries()) {
    if (text !== ANY_KEY && idPlaces.has(placeOf(segments, at))) segments[at] = '*';
  }
  return segments.join(':');
}

function merged(commands: readonly TrialCommand[], idPlaces: ReadonlySet<string>): TrialCommand[] {
  const entries = new Map<string, TrialCommand>();
  for (const command of commands) {
    const entry = { ...command, keys: distinct(command.keys.map((shape) => withoutIds(shape, idPlaces))) };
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
  for (const shape of new Set(commands.flatMap(({ keys }) => keys))) {
    const segments = shape.split(':');
    for (const [at, text] of segments.entries()) {
      const place = placeOf(segments, at);
      words.set(place, (words.get(place) ?? new Set()).add(text));
    }
  }
  return [...words].flatMap(([place, { size }]) =>
    size > MAX_WORDS[place.includes(':') ? 'later' : 'first'] ? place : [],
  );
}

/** What does not fit becomes one entry of unknown keys, which no group covers, so that it is never taken for safe. */
function withinLimits(commands: readonly TrialCommand[]): TrialCommand[] {
  let characters = 0;
  const fitting = commands.map((entry, index) => {
    characters += identityOfCommand(entry).length;
    const fits = characters <= MAX_CHARACTERS && index < MAX_TRIAL_COMMANDS - 1;
    return fits ? entry : { ...entry, command: 'OTHERS', keys: [ANY_KEY], sameSlot: false };
  });
  return merged(fitting, new Set());
}

export const recentCommands = ({ commands }: TrialRecord, now: number): TrialCommand[] =>
  commands.filter(({ lastSeenAt }) => now - lastSeenAt <= TRIAL_MEMORY_MS);

/** Adds commands to a record, and forgets those that were last seen over seven days ago. Its size is bounded. */
export function addToTrial(record: TrialRecord, seen: readonly TrialCommand[], now: number): TrialRecord {
  const idPlaces = new Set(record.idPlaces);
  let commands = [...recentCommands(record, now), ...seen];
  for (let known = -1; known < idPlaces.size;) {
    known = idPlaces.size;
    commands = merged(commands, idPlaces);
    for (const place of crowdedPlaces(commands)) if (idPlaces.size < MAX_ID_PLACES) idPlaces.add(place);
  }
  return { commands: withinLimits(commands), idPlaces: [...idPlaces] };
}
