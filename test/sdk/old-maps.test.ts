import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { keyOn, PATIENT, useBed } from './support.ts';

const shared = useBed();

test('a client that starts from an old map cache file finds the newer map, though ACL LOAD revived its user', async () => {
  const config = ({ dir }) => (writeFileSync(join(dir, 'users.acl'), ''), [`aclfile ${join(dir, 'users.acl')}`]);
  const cluster = await shared.bed.cluster({ nodes: 1, spares: 1, redis: { password: '', config } });
  const [source, target] = cluster.servers;
  const [file, oldFile, oldUsers] = ['map.json', 'old.json', 'old.acl'].map((name) => join(source.dir, name));
  const client = await cluster.connect({ ...PATIENT, mapCacheFile: file });
  await source.admin.acl('SAVE');
  copyFileSync(join(source.dir, 'users.acl'), oldUsers);
  copyFileSync(file, oldFile);
  await cluster.migrate({ addNodes: [target.node] });
  await expect.poll(() => client.stats().mapVersion).toBe((await cluster.map()).version);
  const key = keyOn(client, 'n2');
  await client.set(key, 'moved');
  await shared.bed.coordinator.kill();
  copyFileSync(oldUsers, join(source.dir, 'users.acl'));
  await source.admin.acl('LOAD');

  const late = await cluster.connect({ ...PATIENT, mapCacheFile: oldFile });
  expect([await late.get(key), await late.append(key, '!')]).toEqual(['moved', 6]);
  expect([await client.get(key), await source.admin.exists(key)]).toEqual(['moved!', 0]);
});
