import { execFile, execFileSync } from 'node:child_process';
import { tracingChannel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect as connectTcp } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { inspect, promisify } from 'node:util';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { blockedOn, failureOf, moveKey, PATIENT, relayTo, times, useBed } from './support.ts';

const shared = useBed();
const folder = mkdtempSync(join(tmpdir(), 'slotwise-sdk-'));
let cluster, redis;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ spares: 1 });
  redis = await cluster.connect(PATIENT);
});
afterAll(() => rmSync(folder, { recursive: true }));

async function closableCoordinator() {
  const relay = await relayTo(shared.bed, shared.bed.coordinator.port);
  return { relay, coordinator: `http://127.0.0.1:${relay.port}` };
}

describe('connect', () => {
  test('tells a wrong token, an unknown cluster and an unreachable coordinator apart, and shows no secret', async () => {
    const { relay, coordinator } = await closableCoordinator();
    relay.refusing = true;
    const { token } = shared.bed.coordinator;
    const attempts = [{ token: `${token}x` }, { token, cluster: 'absent' }, { token, coordinator }];
    const errors = await Promise.all(attempts.map((options) => failureOf(cluster.connect({ ...PATIENT, ...options }))));
    expect(errors.map(({ code }) => code)).toEqual(['unauthorized', 'cluster-not-found', 'coordinator-unreachable']);
    expect(errors[0].message).toContain(shared.bed.coordinator.url);
    expect(inspect(errors, { depth: 10 })).not.toContain(token);
  });

  test.each([
    [{ password: 'x' }, /"password"/],
    [{ commandTimeout: -1 }, /commandTimeout/],
    [{ token: undefined }, /token/],
    [{ logger: { warn() {} } }, /logger/],
    [{ coordinator: 'http://' }, /address/],
  ])('names what is wrong with %o', async (options, fault) => {
    await expect(cluster.connect(options)).rejects.toThrow(fault);
  });

  test('gives objects that show no secret when they are logged', async () => {
    const client = await cluster.connect({ ...PATIENT, nearCache: true });
    const { password } = await cluster.api.getCredentials({ name: cluster.name });
    const shown = await client.withWatch('logged', (tx) =>
      inspect([client, tx, tx.multi(), client.hscanStream('h'), client.splitCounter('c')], { depth: 12 }),
    );
    expect([shown.includes(cluster.token), shown.includes(password)]).toEqual([false, false]);
  });

  test('starts from a private map cache file while the coordinator is down, however old the file is', async () => {
    const { relay, coordinator } = await closableCoordinator();
    const options = { ...PATIENT, coordinator, mapCacheFile: join(folder, 'cache', 'map.json') };
    await (await cluster.connect(options)).quit();
    expect(statSync(options.mapCacheFile).mode & 0o777).toBe(0o600);
    expect((await failureOf(cluster.connect({ ...options, token: 'revoked' }))).code).toBe('unauthorized');

    await redis.set('cached', 'value');
    await moveKey(cluster, 'cached');
    relay.refusing = true;
    const client = await cluster.connect(options);
    expect(await client.get('cached')).toBe('value');
    await client.quit();

    await expect(cluster.connect({ ...options, cluster: 'other' })).rejects.toThrow(/another cluster/);
    writeFileSync(options.mapCacheFile, readFileSync(options.mapCacheFile, 'utf8').slice(0, -9));
    await expect(cluster.connect(options)).rejects.toThrow(/Cannot reach the coordinator.*damaged/);
  });

  test('trusts a private CA for nodes and for the coordinator, and only when told to', async () => {
    const [key, cert] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
    const request =
      '-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1';
    execFileSync('openssl', ['req', ...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'ignore' });
    const ca = readFileSync(cert);
    const tlsInFrontOf = async (port) => {
      const front = createServer({ key: readFileSync(key), cert: ca }, (near) => {
        const far = connectTcp(port, '127.0.0.1');
        for (const [from, to] of [
          [near, far],
          [far, near],
        ])
          from.on('error', () => to.destroy()).pipe(to);
      });
      await once(front.listen(0, '127.0.0.1'), 'listening');
      bed.onStop(() => front.close());
      return front.address().port;
    };
    const bed = await shared.bed.constructor.start({ env: { NODE_EXTRA_CA_CERTS: cert } });
    shared.bed.onStop(() => bed.stop());
    const server = await bed.server('n1');
    const url = `rediss://:${server.password}@127.0.0.1:${await tlsInFrontOf(server.port)}`;
    await bed.api.createCluster({ body: { name: 'secure', nodes: [{ id: 'n1', url }] } });
    const secure = new TestCluster(bed, 'secure', [server]);
    const options = { ...PATIENT, coordinator: `https://127.0.0.1:${await tlsInFrontOf(bed.coordinator.port)}` };

    await expect(secure.connect(options)).rejects.toThrow(/self.signed/);
    const distrustful = await secure.connect({ ...options, coordinatorTls: { ca }, commandTimeout: 100 });
    await expect(distrustful.set('key', 1)).rejects.toThrow(/self.signed/);
    const client = await secure.connect({ ...options, coordinatorTls: { ca }, tls: { ca } });
    expect(await client.incr('key')).toBe(1);
  });
});

describe('shutting down', () => {
  test('quit lets calls finish, ends blocked ones, and refuses new ones', async () => {
    const client = await cluster.connect(PATIENT);
    const blocked = failureOf(client.blpop('never', 0));
    await expect.poll(() => blockedOn(cluster.server(client.locate('never').node))).toBe(1);
    const calls = Promise.all([...times(100, () => client.incr('quitting')), client.keys('absent*')]);
    const quitting = client.quit();
    await expect(client.get('late')).rejects.toThrow('Connection is closed.');
    expect([await quitting, (await calls).at(-2), (await blocked).code, client.status]).toEqual([
      'OK',
      100,
      'closed',
      'end',
    ]);
  });

  test('disconnect settles every call', async () => {
    const client = await cluster.connect(PATIENT);
    const calls = [
      client.get('a'),
      client.blpop('b', 0),
      client.dbsize(),
      client.subscribe('c'),
      client.withWatch('d', () => {}),
    ];
    client.disconnect();
    expect((await Promise.all(calls.map(failureOf))).map(({ code }) => code)).toEqual(times(5, () => 'closed'));
  });

  test.each([
    ['module', `import { connect } from '@slotwise/client';`, 'quit'],
    ['commonjs', `const { connect } = require('@slotwise/client');`, 'disconnect'],
  ])('a %s program that used everything is left with no handle', async (type, header, ending) => {
    const program = `${header}
      connect({ ...JSON.parse(process.env.OPTIONS), nearCache: true }).then(async (redis) => {
        await Promise.all([redis.get('a'), redis.subscribe('b'), redis.blpop('c', 0.01), redis.withWatch('d', () => {})]);
        await redis.${ending}();
        process.on('exit', () => console.log(process.getActiveResourcesInfo().filter((kind) => /TCP|Timeout/.test(kind)).length));
      });`;
    const options = {
      ...PATIENT,
      coordinator: shared.bed.coordinator.url,
      cluster: cluster.name,
      token: cluster.token,
    };
    const { stdout } = await promisify(execFile)(process.execPath, [`--input-type=${type}`, '-e', program], {
      cwd: import.meta.dirname,
      env: { OPTIONS: JSON.stringify(options) },
    });
    expect(stdout).toBe('0\n');
  });
});

describe('observing', () => {
  test('the coordinator learns its name, map version and hot keys', async () => {
    const client = await cluster.connect({ ...PATIENT, name: 'checkout' });
    await Promise.all(times(5000, (i) => client.get(i % 2 ? 'celebrity' : `fan${i}`)));
    await moveKey(cluster, 'reported');
    const { version } = await cluster.map();
    await expect
      .poll(async () => (await cluster.api.listClients({ name: cluster.name })).items)
      .toContainEqual(expect.objectContaining({ name: 'checkout', mapVersion: version, calls: 5000 }));
    expect(JSON.stringify(await cluster.api.getHotSpots({ name: cluster.name }))).toContain('celebrity');
  });

  test('commands and batches are traced, without their arguments', async () => {
    const traces = [];
    const listeners = {
      asyncEnd: ({ result, error, ...rest }) => traces.push({ ...rest, failed: !!error && !result }),
    };
    const channels = ['slotwise:command', 'slotwise:batch'].map((name) => tracingChannel(name));
    for (const channel of channels) channel.subscribe(listeners);
    await redis.set('traced', 'secret');
    await failureOf(redis.incr('traced'));
    await redis.multi().get('traced').exec();
    const other = redis.duplicate({ db: 7 });
    await failureOf(other.ping()).finally(() => other.disconnect());
    for (const channel of channels) channel.unsubscribe(listeners);
    const { slot, node } = redis.locate('traced');
    expect(traces).toEqual([
      { command: 'set', cluster: cluster.name, slot, node, failed: false },
      { command: 'incr', cluster: cluster.name, slot, node, failed: true },
      { mode: 'multi', size: 1, failed: false },
      { command: 'ping', cluster: cluster.name, db: 7, failed: true },
    ]);
  });

  test('a pino logger hears of maps and of a lost feed, and of no secret', async () => {
    let log = '';
    const { relay, coordinator } = await closableCoordinator();
    const logger = pino({ level: 'debug' }, { write: (line) => (log += line) });
    const client = await cluster.connect({ ...PATIENT, coordinator, logger });
    const [[map]] = await Promise.all([once(client, 'map'), moveKey(cluster, 'logged')]);
    relay.cut();
    await expect.poll(() => log).toMatch(new RegExp(`"version":${map.version}[^]*the map feed is down`));
    const { password } = await cluster.api.getCredentials({ name: cluster.name });
    expect([log.includes(password), log.includes(cluster.token)]).toEqual([false, false]);
  });
});

test('a rotated password is picked up for the next connections', async () => {
  const rotating = await shared.bed.cluster({ nodes: 1 });
  const client = await rotating.connect(PATIENT);
  const { admin } = rotating.server('n1');
  const user = async () => (await rotating.map()).nodes[0].user;
  await rotating.api.rotatePassword({ name: rotating.name, body: { graceSeconds: 1 } });
  await expect.poll(async () => (await admin.acl('GETUSER', await user()))[3]).toHaveLength(1);
  await admin.client('KILL', 'USER', await user());
  expect(await client.get('absent')).toBe(null);
});
