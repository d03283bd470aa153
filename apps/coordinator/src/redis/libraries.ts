import { SCRIPT_COPY_PREFIX } from '@slotwise/protocol';
import type { Worker } from './worker.ts';

/** The code of each function library on a node, by name. */
export async function librariesOf({ connection }: Worker): Promise<Map<string, Buffer>> {
  const libraries = await connection.bytes<Buffer[][]>('FUNCTION', 'LIST', 'WITHCODE');
  const field = (library: Buffer[], name: string) =>
    library[library.findIndex((item, at) => at % 2 === 0 && String(item) === name) + 1]!;
  return new Map(libraries.map((library) => [String(field(library, 'library_name')), field(library, 'library_code')]));
}

export async function deleteScriptCopies(worker: Worker): Promise<void> {
  const copies = [...(await librariesOf(worker)).keys()].filter((name) => name.startsWith(SCRIPT_COPY_PREFIX));
  await Promise.all(copies.map((name) => worker.connection.call('FUNCTION', 'DELETE', name)));
}
