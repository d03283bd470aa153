import { existsSync, readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { createKeyMapper, createRing, hashKey, jumpHash } from './index.ts';
import { SortedPoints } from './strategies/sorted-points.ts';
import { populate } from './strategies/maglev.ts';
import { checkNodes, quotas } from './strategies/nodes.ts';
import { ketamaHash } from './strategies/ring-points.ts';
import { Ring } from './strategies/ring.ts';

// Other projects' test data, under their own licences, which is why it is not in this repository.
const folder = new URL('../../../../shared/vectors/', import.meta.url);
const present = existsSync(folder);
const read = (name) => JSON.parse(readFileSync(new URL(`${name}.json`, folder), 'utf8'));

/** A ring with one chosen position a node, on which a key is its own position. */
const tokenRing = (entries) =>
  new Ring(checkNodes(entries), new SortedPoints(entries.map(({ token }) => Uint32Array.of(token))), Number);

describe.skipIf(!present)(`outside test vectors${present ? '' : ' (skipped: ../shared/vectors is absent)'}`, () => {
  test('slots agree with Redis and its clients', () => {
    const { slotOf } = createKeyMapper();
    const { cases, hashedPart } = read('redis-keyslot');
    for (const { text, hex, slot } of cases) {
      expect(slotOf(Buffer.from(hex, 'hex')), hex).toBe(slot);
      if (text !== undefined) expect(slotOf(text), text).toBe(slot);
    }
    for (const [key, part] of hashedPart) expect(slotOf(key), key).toBe(slotOf(part));
  });

  test('keys are hashed with MurmurHash3', () => {
    for (const { text, seed, x86_32 } of read('murmur3').cases) expect(hashKey(text, seed)).toBe(parseInt(x86_32, 16));
  });

  test('jump agrees with Guava and two Go libraries', () => {
    for (const { key, buckets, bucket } of read('jump-hash').cases) expect(jumpHash(BigInt(key), buckets)).toBe(bucket);
  });

  test('the ketama preset agrees with libmemcached', () => {
    const { servers, sets, wrapKey } = read('ketama-libmemcached');
    const namings = { KETAMA_WEIGHTED: '', KETAMA_SPY: '/' };
    for (const { name, cases } of sets) {
      const idOf = (host) => `${namings[name]}${host}:11211`;
      const nodes = servers.map(({ host, weight }) => ({ id: idOf(host), weight }));
      const ring = createRing(nodes, { preset: 'ketama' });
      for (const { key, keyHash, server } of cases) {
        expect(ketamaHash(key)).toBe(keyHash);
        expect(ring.pick(key), `${name} ${key}`).toBe(idOf(server));
      }
      if (name === 'KETAMA_WEIGHTED') expect(ring.pick(wrapKey.key)).toBe(ring.points()[0].node);
    }
  });

  test("Maglev agrees with the paper's example, before and after a removal", () => {
    const { tableSize, backends, before, removed, after } = read('maglev-paper-example');
    const fill = (members) => {
      const quota = quotas(checkNodes(members.map(String)), tableSize);
      const turns = members.map((backend, i) => ({ ...backends[backend], quota: quota[i] }));
      return Array.from(populate(turns, tableSize), (i) => members[i]);
    };
    expect(fill([0, 1, 2])).toEqual(before);
    expect(fill([0, 1, 2].filter((backend) => backend !== removed))).toEqual(after);
  });

  test("preference lists agree with Cassandra's replicas", () => {
    const { simpleStrategy, networkTopologyStrategy } = read('preference-lists-cassandra');
    const ring = tokenRing(simpleStrategy.ring.map(([token, id]) => ({ token, id })));
    for (const { rf, token, replicas } of simpleStrategy.cases)
      expect(ring.preferenceList(token, rf)).toEqual(replicas);

    for (const { ring: hosts, rf, token, replicas } of networkTopologyStrategy) {
      const found = Object.entries(rf).flatMap(([centre, count]) =>
        tokenRing(
          hosts.filter(({ dc }) => dc === centre).map(({ token, host, rack }) => ({ token, id: host, zone: rack })),
        ).preferenceList(token, count),
      );
      expect(found.sort()).toEqual(replicas);
    }
  });

  test("a ring's spread at 1, 10, 100 and 1,000 points agrees with the jump paper's table", () => {
    const nodes = Array.from({ length: 2000 }, (_, i) => `node-${i}`);
    for (const { pointsPerBucket, standardError, ci99 } of read('published-tables').jumpPaper.ring) {
      const shares = [...createRing(nodes, { virtualNodes: pointsPerBucket }).shares().values()].map((s) => s * 2000);
      const deviation = Math.sqrt(shares.reduce((sum, share) => sum + (share - 1) ** 2, 0) / 2000);
      expect(Math.abs(deviation / standardError - 1)).toBeLessThan(0.08);
      expect(shares.filter((share) => share < ci99[0] || share > ci99[1]).length / 2000).toBeLessThan(0.02);
    }
  });
});
