import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { settingsSchema } from '../settings.ts';
import { MapFile } from './map-file.ts';

const coordinator = 'http://127.0.0.1:7070';
const node = { id: 'n1', host: '127.0.0.1', port: 7001, tls: false, user: 'data-1', runId: 'a1', slots: '0-16383' };
const FIELDS_OF_0_1_0 = {
  ...{ format: 1, clusterId: 'c1', name: 'shop', version: 3, purpose: 'store', keyMapping: { type: 'crc16' } },
  ...{ observer: 'observer', passwordVersion: 1, nodes: [node], frozen: '' },
};
const FIELDS_OF_0_2_0 = {
  ...FIELDS_OF_0_1_0,
  ...{ format: 2, keyMapping: { type: 'crc16', groups: { jobs: ['bull:*'] } }, trial: true },
  nodes: [{ ...node, waitForReplica: true, switchedFrom: 'a0' }],
};

test.each([
  ['0.1.0', FIELDS_OF_0_1_0],
  ['0.2.0', FIELDS_OF_0_2_0],
])('a file with the fields of release %s opens whole', async (_, map) => {
  const folder = mkdtempSync(join(tmpdir(), 'slotwise-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const saved = { coordinator, map, credentials: { clusterId: 'c1', password: 'secret', passwordVersion: 1 } };
  writeFileSync(join(folder, 'map.json'), JSON.stringify(saved));
  const settings = settingsSchema.parse({ coordinator, cluster: 'shop', token: '' });
  expect(await new MapFile(join(folder, 'map.json'), settings).read()).toEqual(saved);
});
