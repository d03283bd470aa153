// The commands that ask about the server as a whole.
import { type Argument, Frame, mapFrame, verbatimFrame, wordAt } from '@slotwise/resp';
import { checkSupported } from '../commands/unsupported.ts';
import { ask } from '../connections/call.ts';
import type { CallContext } from '../call-context.ts';
import type { Engine } from '../engine.ts';
import type { LocalCommand } from './session-state.ts';
import { arityError } from '../errors.ts';

const PONG = new Frame('+PONG\r\n');
const EVERY_SECTION = ['all', 'default', 'everything'];

export const ping: LocalCommand = (args) => {
  if (args.length > 1) throw arityError('ping');
  return args[0] ?? PONG;
};

/** The nodes' own counts include reserved keys and copies, so they only tell which databases DBSIZE must count. */
async function keyspace(engine: Engine, context: CallContext): Promise<Record<string, string>> {
  const { router } = engine.dispatcherFor(context);
  const { map, databases } = router.topology;
  const answers = await Promise.all(map.nodes.map(({ id }) => router.askNode<string>(id, ['info', 'keyspace'])));
  const lines: Record<string, string> = {};
  for (const db of databases.listed.filter((each) => answers.some(([text]) => text.includes(`\ndb${each}:`)))) {
    const keys = await ask<number>(['dbsize'], (call) => engine.dispatcherFor({ ...context, db }).submit(call));
    if (keys > 0) lines[`db${db}`] = `keys=${keys}`;
  }
  return lines;
}

export const info: LocalCommand = async (args, { context }, shared) => {
  const asked = args.map((_, place) => wordAt(args, place));
  const wantsAll = asked.length === 0 || asked.some((name) => EVERY_SECTION.includes(name));
  // Counting takes a scan, which a library's ready check and a monitor's INFO ALL must not start.
  const counted = asked.includes('keyspace') && { Keyspace: await keyspace(shared.engine, context) };
  const sections = Object.entries({ ...(await shared.info.sections()), ...counted })
    .filter(([title]) => wantsAll || asked.includes(title.toLowerCase()))
    .map(([title, fields]) =>
      [`# ${title}`, ...Object.entries(fields).map((field) => field.join(':')), ''].join('\r\n'),
    );
  return verbatimFrame(sections.join('\r\n'), context.protocol);
};

/** The names of settings hold only letters and hyphens, so a pattern with anything else but wildcards matches none. */
function matchesSetting(pattern: string, name: string): boolean {
  const short = pattern.replace(/\*+/g, '*');
  if (!/^[a-z*?-]{1,40}$/.test(short)) return false;
  return new RegExp(`^${short.replaceAll('?', '.').replaceAll('*', '.*')}$`).test(name);
}

export const config: LocalCommand = async (args, { context }, shared) => {
  if (wordAt(args, 0) !== 'get') checkSupported('config', args);
  if (args.length < 2) throw arityError('config|get');
  const patterns = args.slice(1).map((_, place) => wordAt(args, place + 1));
  const settings = Object.entries(await shared.info.settings())
    .filter(([name]) => patterns.some((pattern) => matchesSetting(pattern, name)))
    .map(([name, value]) => [name, String(value)] as const);
  return mapFrame(Object.fromEntries(settings), context.protocol);
};

export const scan: LocalCommand = async ([given, ...options], { context }, { engine, cursors }) => {
  if (given === undefined) throw arityError('scan');
  const cursor = given === '0' ? given : await cursors.expand(String(given).slice(0, 20));
  if (cursor === undefined) {
    throw new Error('invalid cursor. It is from another process, or too old to be remembered. Start again from 0.');
  }
  const dispatcher = engine.dispatcherFor(context);
  const [next, keys] = await ask<[Argument, Argument[]]>(
    ['scan', cursor, ...options],
    (call) => dispatcher.submit(call),
    'bytes',
  );
  return [String(next) === '0' ? '0' : await cursors.shorten(String(next)), keys];
};
