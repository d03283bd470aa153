import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';

const copies = [];
process.on('exit', () => copies.forEach((folder) => rmSync(folder, { recursive: true })));

/** The texts of the files that a built program names, by their names. Its folder may also have chunks of earlier builds. */
function filesOf(entry) {
  const read = (name) => readFileSync(join(dirname(entry), name), 'utf8');
  const others = readdirSync(dirname(entry)).filter((name) => extname(name) === extname(entry));
  const files = new Map([[basename(entry), read(basename(entry))]]);
  for (const text of files.values())
    for (const name of others) if (!files.has(name) && text.includes(`${name}"`)) files.set(name, read(name));
  return files;
}

/** The files of a built program with the replacements made. Throws unless the program has each text exactly once. */
export function patch(entry, replacements) {
  const folder = dirname(entry);
  const files = filesOf(entry);
  const names = [...files.keys()];
  let texts = [...files.values()];
  for (const [right, wrong] of replacements) {
    const count = texts.reduce((sum, text) => sum + text.split(right).length - 1, 0);
    if (count !== 1) throw new Error(`${folder} has \`${right}\` ${count} times, so the bug cannot be planted.`);
    texts = texts.map((text) => text.replace(right, wrong));
  }
  return names.map((name, index) => [name, texts[index]]);
}

/** Writes a copy of a built program with the replacements made, and gives the copy's entry point. */
export function copyWith(entry, replacements) {
  const files = [...patch(entry, replacements), ['package.json', '{ "type": "module" }']];
  // From here the copy finds the same dependencies as the original.
  const cache = join(dirname(entry), '..', 'node_modules', '.cache');
  mkdirSync(cache, { recursive: true });
  const folder = mkdtempSync(join(cache, 'planted-'));
  copies.push(folder);
  for (const [name, text] of files) writeFileSync(join(folder, name), text);
  return join(folder, basename(entry));
}
