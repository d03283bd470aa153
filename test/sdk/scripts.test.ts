import { beforeAll, describe, expect, test } from 'vitest';
import { callsOf, failureOf, keyOn, PATIENT, times, useBed } from './support.ts';

const shared = useBed();
// Quotes, brackets, backslashes and bytes outside ASCII must all come back as they were.
const LUA = `-- ]] ]=] "é" \\ \r\nreturn redis.call('incr', KEYS[1]) + #'\\n1'  - 2`;

describe('a script that another client loaded, once every node that had it has left', () => {
  let cluster, sha;

  beforeAll(async () => {
    cluster = await shared.bed.cluster({ nodes: 1, spares: 2 });
    const deployer = await cluster.connect(PATIENT);
    sha = await deployer.script('LOAD', LUA);
    await deployer.quit();
    await cluster.migrate({ addNodes: ['n2', 'n3'].map((id) => cluster.server(id).node) });
    await cluster.migrate({ removeNodes: ['n1'] });
  });

  test('runs in a transaction', async () => {
    const client = await cluster.connect({ ...PATIENT, keyPrefix: 'app:' });
    const replies = [client.set('t', 1), client.multi().evalsha(sha, 1, 't').get('t').exec(), client.incr('t')];
    expect((await Promise.all(replies)).flat(2)).toEqual(['OK', null, 2, null, '2', 3]);
  });

  test("runs on each key's owner, in its turn, after one look-up", async () => {
    const client = await cluster.connect(PATIENT);
    const { admin } = cluster.server('n2');
    await admin.config('RESETSTAT');
    const replies = times(100, (i) => [client.incr(`k${i}`), client.evalsha(sha, 1, `k${i}`), client.incr(`k${i}`)]);
    expect(await Promise.all(replies.flat())).toEqual(times(100, () => [1, 2, 3]).flat());
    expect(await callsOf({ admin }, 'fcall_ro')).toBe(1);
  });

  test('stays out of FUNCTION LIST, and is gone after SCRIPT FLUSH', async () => {
    const [flusher, client] = [await cluster.connect(PATIENT), await cluster.connect(PATIENT)];
    expect(await flusher.function('LIST')).toEqual([]);
    await flusher.script('FLUSH');
    expect(await cluster.server('n3').admin.function('LIST')).toEqual([]);
    expect((await failureOf(client.evalsha(sha, 1, 'flushed'))).code).toBe('NOSCRIPT');
  });
});

test('SCRIPT LOAD works while a node is down', async () => {
  const cluster = await shared.bed.cluster({ nodes: 2 });
  await cluster.server('n1').kill();
  const [loader, runner] = [await cluster.connect(PATIENT), await cluster.connect(PATIENT)];
  expect(await runner.evalsha(await loader.script('LOAD', LUA), 1, keyOn(runner, 'n2'))).toBe(1);
  await expect(loader.script('LOAD', 'return(')).rejects.toThrow(/compiling/);
});
