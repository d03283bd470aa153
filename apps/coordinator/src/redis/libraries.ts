import { CHECKED_FUNCTION_PREFIX, SCRIPT_COPY_PREFIX } from '@slotwise/protocol';
import type { Connection } from './connection.ts';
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

export async function deleteScriptCopies(worker: Worker): Promise<void> {
  const copies = [...(await librariesOf(worker)).keys()].filter((name) => name.startsWith(SCRIPT_COPY_PREFIX));
  await Promise.all(copies.map((name) => worker.connection.call('FUNCTION', 'DELETE', name)));
}
