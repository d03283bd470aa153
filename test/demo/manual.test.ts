import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

const files = execFileSync('git', ['ls-files'], { encoding: 'utf8' }).trim().split('\n').filter(existsSync);
const pages = files.filter((file) => file.endsWith('.md'));
const read = (file) => readFileSync(file, 'utf8');

const anchorsOf = (page) =>
  Array.from(
    read(page)
      .replace(/```.*?```/gs, '')
      .matchAll(/^#+ (.*)/gm),
    ([, heading]) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
  );

const linksOf = (page) =>
  Array.from(read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g), ([, path, anchor]) => ({
    from: page,
    file: path ? join(dirname(page), path) : page,
    anchor,
  }));

const isBroken = ({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor));

test('every link in the manual leads to a file, and to a heading if it names one', () => {
  expect(pages.flatMap(linksOf).filter(isBroken)).toEqual([]);
});

test('every page that source, alerts or a package names is there, with its heading', () => {
  const named = files
    .filter((file) => /^(apps|libs|deploy|examples|scripts)\//.test(file))
    .flatMap((from) =>
      Array.from(read(from).matchAll(/\b(docs\/[\w/-]+\.md)#?([\w-]*)/g), ([, file, anchor]) => ({
        from,
        file,
        anchor,
      })),
    );
  expect(named).not.toEqual([]);
  expect(named.filter(isBroken)).toEqual([]);
});

test('the README links to every page of the manual', () => {
  const linked = linksOf('README.md').map(({ file }) => file);
  expect(pages.filter((page) => page.startsWith('docs/') && !linked.includes(page))).toEqual([]);
});
