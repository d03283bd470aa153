import { CHECKED_FUNCTION_PREFIX, SCRIPT_COPY_PREFIX, withoutGuard } from '@slotwise/protocol';
import { type Connection, ReplyError } from './connection.ts';
import type { Worker } from './worker.ts';

export interface Library {
  name: string;
  code: Buffer;
  /** The names of its functions in lower case, which is how a node compares them. */
  functions: string[];
}

const field = <T = Buffer>(pairs: unknown[], name: string) =>
  pairs[pairs.findIndex((item, at) => at % 2 === 0 && String(item) === name) + 1] as T;

export async function listLibraries(connection: Connection): Promise<Library[]> {
  return (await connection.bytes<unknown[][]>('FUNCTION', 'LIST', 'WITHCODE')).map((library) => ({
    name: String(field(library, 'library_name')),
    code: field(library, 'library_code'),
    functions: field<unknown[][]>(library, 'functions')
      .map((each) => String(field(each, 'name')).toLowerCase())
      .filter((name) => !name.startsWith(CHECKED_FUNCTION_PREFIX)),
  }));
}

/** The code of each function library on a node, by name. */
export async function librariesOf({ connection }: Worker): Promise<Map<string, Buffer>> {
  return new Map((await listLibraries(connection)).map(({ name, code }) => [name, code]));
}

/** Deletes the copies of scripts, and takes the guard off each library. A full server keeps its guards, which do no harm. */
export async function removeOurLua({ connection }: Worker): Promise<void> {
  const remove = async ({ name, code }: Library) => {
    if (name.startsWith(SCRIPT_COPY_PREFIX)) return connection.call('FUNCTION', 'DELETE', name);
    const given = Buffer.from(withoutGuard(code.toString('latin1')), 'latin1');
    if (given.equals(code)) return;
    await connection.call('FUNCTION', 'LOAD', 'REPLACE', given).catch((error: unknown) => {
      if (!(error instanceof ReplyError)) throw error;
    });
  };
  await Promise.all((await listLibraries(connection)).map(remove));
}
