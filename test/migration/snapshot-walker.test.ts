import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { dirname, join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { SLOTWISE_BIN } from '@slotwise/cli/sandbox';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { BUILD, describeAll, differences } from './values.ts';

let bed;
let thread;
beforeAll(async () => {
  bed = await Bed.start();
  thread = new Worker(join(dirname(SLOTWISE_BIN), 'snapshot-thread.js'));
});
afterAll(() => Promise.all([bed.stop(), thread.terminate()]));

/** Has the built thread walk a snapshot in pieces of these sizes, with every slot moving. Gives the commands, or throws. */
async function walk(snapshot, version, sizes = [65_536]) {
  let route = { keyMapping: { type: 'crc16' }, targets: new Int16Array(16_384), versions: [version], mayEvict: false };
  const [commands, deferred] = [[], []];
  for (let at = 0, piece = 0, isLast = false; !isLast; route = undefined) {
    const bytes = new Uint8Array(snapshot.subarray(at, (at += sizes[piece++ % sizes.length])));
    isLast = at >= snapshot.length;
    thread.postMessage({ source: 'n1', route, bytes, isLast, limits: { keys: 100, bytes: 65_536 } });
    const [{ findings, failure }] = await once(thread, 'message');
    if (failure) throw Object.assign(new Error(failure.message), failure);
    // Each batch has a header of six numbers, of which the first is its kind and the last its length.
    for (let rest = Buffer.from(findings.batches); rest.length > 0; rest = rest.subarray(24 + rest.readUInt32LE(20))) {
      const kind = rest.readUInt32LE(0);
      (kind === 1 ? deferred : commands).push(rest.subarray(24, 24 + rest.readUInt32LE(20)));
      if (kind === 2) commands.push(...deferred.splice(0));
    }
  }
  return Buffer.concat(commands);
}

async function snapshotOf({ admin, dir }) {
  await admin.save();
  const snapshot = readFileSync(join(dir, 'dump.rdb'));
  return { snapshot, version: Number(/\d+/.exec(snapshot.toString('latin1', 0, 9))) };
}

async function run({ port }, commands) {
  const socket = connect(port, '127.0.0.1');
  socket.write(Buffer.concat([commands, Buffer.from('QUIT\r\n')]));
  expect(Buffer.concat(await socket.toArray()).toString()).not.toMatch(/^-/m);
}

/** Strings in each of their encodings, and elements of each width that a listpack or an integer set has. */
async function addEdgeCases({ admin }) {
  const integers = [
    0,
    127,
    128,
    -1,
    4095,
    -4096,
    32_767,
    -32_769,
    8_388_607,
    2 ** 31 - 1,
    -(2 ** 31) - 1,
    '9223372036854775807',
  ];
  const texts = [0, 63, 64, 126, 4095, 4096, 16_377, 16_378, 16_379, 20_000].map((length) => 't'.repeat(length));
  await admin.mset([...integers, ...texts].flatMap((each, at) => [each, `key ${at}`, `value ${at}`, each]));
  for (const count of [3, 7, 10, 12]) await admin.sadd(`integers ${count}`, integers.slice(0, count));
  await admin.sadd('mixed', 'text', ...integers);
  await admin.zadd('scores', '-0', 'zero', 1e21, 'large', 0.1, 'tenth', 7, 7);
  await admin.rpush('widths', ...integers, ...texts, ...texts, ...texts, ...texts);
  await admin.call('DEBUG', 'QUICKLIST-PACKED-THRESHOLD', 1000);
  await admin.rpush('plain nodes', 'first', ...Array(10).fill(texts.at(-1)), 'last');
  await admin.xadd('far ids', '9007199254740993-18446744073709551615', 'field', 'x'.repeat(140_000));
  await admin.xadd('far ids', '18446744073709551615-0', 'other', 1);
  await admin.multi().select(3).sadd('elsewhere', 'stays').select(0).exec();
}

describe.for(ALL_SERVERS)('on $name', (server) => {
  const start = (id, ...config) =>
    bed.server(id, { ...server, password: '', config: ['enable-debug-command yes', ...config] });

  test.skipIf(server.missing).for(['yes', 'no'])(
    'every encoding is read as DUMP gives it, with rdbcompression %s',
    async (compress) => {
      const [source, target] = await Promise.all([start('n1', `rdbcompression ${compress}`), start('n2')]);
      for (const size of [12, 600, 7000]) await source.admin.eval(BUILD, 0, size, `${size}:`);
      await addEdgeCases(source);
      await source.admin.function(
        'LOAD',
        "#!lua name=library\nredis.register_function('one', function() return 1 end)",
      );
      // Reading everything also ends any rehashing, which would change the order of elements between SAVE and DUMP.
      const before = await describeAll(source);
      const { snapshot, version } = await snapshotOf(source);

      const commands = await walk(snapshot, version, [1, 7, 300, 4000, 70_000]);

      for (const key of await source.admin.keys('[16][20]*:*')) {
        if ((await source.admin.type(key)) === 'string') continue;
        expect(commands.includes(await source.admin.dumpBuffer(key)), key).toBe(true);
      }
      await run(target, commands);
      expect(differences(before, await describeAll(target))).toEqual([]);
      expect(await target.admin.info('keyspace')).not.toContain('db3');
    },
  );

  test.skipIf(server.missing)('a snapshot that is cut or changed anywhere is refused', async () => {
    const source = await start('n1', 'set-max-intset-entries 8');
    await source.admin.eval(BUILD, 0, 12, 'small:');
    await source.admin.pexpireat('small:list', 4e12);
    for (const key of await source.admin.keys('*:hash'))
      await source.admin.call('HPERSIST', key, 'FIELDS', 1, Buffer.from([1, 0, 255, 49])).catch(() => {});
    const { snapshot, version } = await snapshotOf(source);
    const place = fc.nat(snapshot.length - 1);
    const cut = place.map((length) => snapshot.subarray(0, length));
    const changed = fc
      .array(fc.tuple(place, fc.integer({ min: 1, max: 255 })), { minLength: 1, maxLength: 3 })
      .map((changes) => {
        const bytes = Buffer.from(snapshot);
        for (const [at, bits] of new Map(changes)) bytes[at] ^= bits;
        return bytes;
      });
    // For the oldest target, newer encodings are taken apart and not only passed over.
    const targets = fc.constantFrom(version, 10);

    await walk(snapshot, 10);
    const isRefused = fc.asyncProperty(fc.oneof(cut, changed, changed), targets, async (bytes, target) => {
      const { name } = await walk(bytes, target, [1500]).catch((error) => error);
      // A changed type may be that of a module's value, at which the walk stops before it has come to the checksum.
      expect(['CorruptDataError', 'UnknownFormatError', 'UnsupportedValueError', 'ModuleValueError']).toContain(name);
    });
    await fc.assert(isRefused, { seed: 1, numRuns: 1000 });
  });
});
