import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, readdirSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';

interface Program {
  names: string[];
  /** Returns more paths to try if it is not on PATH. */
  elsewhere?: () => string[];
  /** The environment variable that can name its path. */
  setting: string;
  apt: string;
  brew: string[];
  /** Arguments with which it must succeed to count as installed, such as `-c "import redis"` for Python. */
  probe?: string[];
}

const REDIS: Program = {
  names: ['redis-server', 'valkey-server'],
  setting: 'SLOTWISE_REDIS_SERVER',
  apt: 'redis-server',
  brew: ['redis'],
};

const CHROMIUM: Program = {
  names: [
    // It opens a page for a fifth of the processor time, since it has no browser window to draw.
    'chromium-headless-shell',
    'chromium',
    'chromium-browser',
    'google-chrome',
    '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome',
  ],
  setting: 'SLOTWISE_CHROMIUM',
  apt: 'chromium',
  brew: ['--cask', 'google-chrome'],
};

const TWEMPROXY: Program = {
  names: ['nutcracker', '/usr/sbin/nutcracker'],
  setting: 'SLOTWISE_TWEMPROXY',
  apt: 'nutcracker',
  brew: ['nutcracker'],
};

/** Debian and Homebrew keep each major version in a folder of its own. */
const POSTGRES_FOLDERS = ['/usr/lib/postgresql', '/opt/homebrew/opt', '/usr/local/opt'];

const POSTGRES: Program = {
  names: ['postgres'],
  elsewhere: () =>
    POSTGRES_FOLDERS.filter(existsSync).flatMap((folder) =>
      readdirSync(folder).map((version) => resolve(folder, version, 'bin/postgres')),
    ),
  setting: 'SLOTWISE_POSTGRES',
  apt: 'postgresql',
  brew: ['postgresql@17'],
};

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The first of these programs that is on PATH. */
export function findProgram(...names: string[]): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter);
  return names.flatMap((name) => folders.map((folder) => resolve(folder, name))).find(isExecutable);
}

function installCommands(program: Program): string[][] {
  if (process.platform === 'darwin') return [['brew', 'install', ...program.brew]];
  const sudo = process.getuid?.() === 0 ? [] : ['sudo'];
  return [
    [...sudo, 'apt-get', 'update'],
    [...sudo, 'apt-get', 'install', '-y', '--no-install-recommends', program.apt],
  ];
}

function findWorking({ probe }: Program, names: string[]): string | undefined {
  return names.map((name) => findProgram(name)).find((path) => path && (!probe || spawnSync(path, probe).status === 0));
}

/** Returns the path of a program, and installs the program first if it is missing. */
export function provide(program: Program): string {
  const chosen = process.env[program.setting];
  const candidates = () => [...program.names, ...(program.elsewhere?.() ?? [])];
  const present = findWorking(program, chosen ? [chosen] : candidates());
  if (present) return present;
  if (chosen) throw new Error(`${program.setting} names ${chosen}, which is not a program.`);

  const commands = installCommands(program);
  const line = commands.map((words) => words.join(' ')).join(' && ');
  console.error(`${program.apt} is missing. Installing it: ${line}`);
  // A failed update of the package lists may still leave usable ones, so only the result counts.
  for (const [command, ...args] of commands) spawnSync(command!, args, { stdio: ['inherit', 2, 2] });
  const installed = findWorking(program, candidates());
  if (installed) return installed;
  throw new Error(`Could not install ${program.apt}. Set ${program.setting} to its path, or run:\n\n  ${line}\n`);
}

export const provideRedis = (): string => provide(REDIS);

export const provideChromium = (): string => provide(CHROMIUM);

export const provideTwemproxy = (): string => provide(TWEMPROXY);

export const providePostgres = (): string => provide(POSTGRES);
