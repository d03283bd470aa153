import { expect, test } from 'vitest';
import { readClusterFile } from './cluster-file.ts';

function read(text) {
  const { input, nodes, ...settings } = readClusterFile(text, 'f.yaml');
  return { ...settings, nodes: nodes.map(({ url, ...node }) => node) };
}

const CLEAN = `name: shop
strategy: ring
keyMapping:
  type: numeric
  maxId: 2000000
nodes:
  - id: "1.10"
    url: redis://cache.example:6379
    weight: 2
    slots: 0-99,512
  - id: b
    url: redis://[::1]:6380
`;

test.each([
  ['Windows line ends', CLEAN.replaceAll('\n', '\r\n')],
  ['old Mac line ends', CLEAN.replaceAll('\n', '\r')],
  [
    'other spellings of fields',
    CLEAN.replace('keyMapping', 'key_mapping').replace('maxId', 'Max-ID').replace('url', 'URL'),
  ],
  ['capitals', CLEAN.replace('ring', 'RING').replace('redis://cache', 'Redis://Cache')],
  ['an id that looks like a number', CLEAN.replace('"1.10"', '1.10')],
  ['a quoted number, and one with underscores', CLEAN.replace(': 2\n', ': " 2"\n').replace('2000000', '2_000_000')],
  ['bare addresses', CLEAN.replace('redis://cache.example:6379', 'cache.example').replace('redis://[', '[')],
  ['spaces', CLEAN.replace('redis://cache.example:6379', '" cache.example : 6379 "')],
  ['a password', CLEAN.replace('//cache', '//user:p%40ss@word@cache')],
  ['no-break spaces', CLEAN.replaceAll(' ', '\u00a0')],
  ['a list of slots', CLEAN.replace('0-99,512', '[0-99, 512]')],
  ['empty rows and fields', `${CLEAN}    zone:\n  -\n\npurpose:\n`],
])('%s read as the clean file does', (_, text) => expect(read(text)).toEqual(read(CLEAN)));

test('the fields for replicas may be spelled in other ways too', () => {
  const text = `acknowledge: primary\n${CLEAN}    replicas: [replica.example]\n`;
  expect(read(text.replace('acknowledge', 'Acknowledge').replace('replicas', 'REPLICAS'))).toEqual(read(text));
});

const withSpread = (lines) => `name: a\nnodes: [h]\nkeyMapping:\n  spread:\n    ${lines.join('\n    ')}\n`;

test.each([
  [["0: ['a b:*', '007']", '1: []', "2: ['*']"]],
  [['db0:', '  - a b:*', '  - 007', 'DB 1:', '"02": "*"']],
  [['0: |', '  a b:*', '', '  007', '1: ~', '2: >-', '  *']],
  [["{0: [a b:*, 007, ], 1, 2: '*'}"]],
])('databases are read as people write them: %j', (lines) =>
  expect(read(withSpread(lines)).keyMapping).toEqual({
    type: 'crc16',
    spread: { 0: ['a b:*', '007'], 1: [], 2: ['*'] },
  }),
);

test.each([
  ['db1:', 'Database 1 is given twice'],
  ['__proto__: a', '"__proto__" is not a database'],
  ['1.5:', '"1.5" is not a database'],
  ['16384:', '"16384" is not a database'],
  ['2: *', 'Quote a text that begins with *'],
  ['2: whole', 'Give database 2 a list of patterns'],
  ['2: a:*, b:*', 'Give database 2 a list of patterns'],
  ['2: "a[*"', 'The pattern "a[*" has a [ with no ]'],
  ['2: ""', 'Database 2 has an empty pattern'],
])('the database %s is refused by its line', (line, message) =>
  expect(() => read(withSpread(['1:', line]))).toThrow(`line 6: ${message}`),
);

test('an accent is the same however it is encoded', () =>
  expect(read(CLEAN.replace('shop', 'cafe\u0301')).name).toBe('caf\u00e9'));

test('nodes may be bare addresses, in YAML or in JSON with tabs', () => {
  const nodes = [{ address: 'redis://[::1]:6379' }, { address: 'rediss://b:1' }];
  expect(read('name: 7\nnodes:\n- [::1]:6379 # first\n- rediss://b:1')).toEqual({ name: '7', nodes });
  expect(read(JSON.stringify({ name: '7', nodes: ['[::1]:6379', 'rediss://b:1'] }, null, '\t')).nodes).toEqual(nodes);
});

test.each([
  ['// exported\n{\n"name": "shop"\n}', 'line 1: Expected "field: value"'],
  [`\`\`\`yaml\n${CLEAN}\`\`\`\n`, 'line 1: Plain value cannot start with reserved character `'],
  [CLEAN.replace('ring', 'rung'), 'line 2: strategy.type: expected one of slots, ring, range,'],
  [CLEAN.replace(': 2\n', ': -2\n'), 'line 9: nodes[0].weight: expected at least 0.'],
  [CLEAN.replace('weight', 'wieght'), 'line 9: There is no field wieght.'],
  [CLEAN.replace('weight: 2', 'weight: 1,5'), 'line 9: nodes[0].weight: expected number'],
  [CLEAN.replace('weight: 2', 'weight: 2\n    Weight: 3'), 'line 10: weight is given twice.'],
  [CLEAN.replace('0-99', '0-16384'), 'line 10: "0-16384" is out of range'],
  [`${CLEAN}    slots: 512`, 'line 13: Slot 512 is already given for node 1.10.'],
  [CLEAN.replace('id: b', 'id: 1.10'), 'line 11: The id 1.10 is already given'],
  [CLEAN.replace('[::1]:6380', 'CACHE.example'), 'line 12: The address redis://cache.example:6379 is already given'],
  [CLEAN.replace('[::1]:6380', ':hunter2@::1:6380'), 'line 12: The address of node b must look like'],
  [CLEAN.replace('    url: redis://[::1]:6380\n', ''), 'line 11: nodes[1].url is missing.'],
  [CLEAN.replace('  maxId: 2000000\n', ''), 'line 3: A numeric key mapping needs maxId'],
  [CLEAN.replace('    weight', '\tweight'), 'line 9: Tabs are not allowed'],
  [CLEAN.replace('redis://[::1]:6380', '"redis://:hunter2\\q@h"'), 'line 12: Invalid escape'],
  [CLEAN.replace('redis://[::1]:6380', '*hunter2@h'), 'line 12: Quote a text'],
  [CLEAN.replace('redis://[::1]:6380', '|hunter2@h'), 'line 12: '],
  [`${CLEAN}    redis://:hunter2@h: 6379`, 'line 13: There is no such field.'],
  [`${CLEAN}---\n${CLEAN}`, 'line 13: A file holds one document.'],
  ['', 'f.yaml is empty.'],
  [CLEAN.replace('name: ', 'name:'), 'line 1: Expected "field: value"'],
])('mistake %# names its line, and no password', (text, message) => {
  expect(() => read(text)).toThrow(message);
  expect(() => read(text)).not.toThrow('hunter2');
});
