import { SlotwiseError } from '@slotwise/protocol';
import { expect, test } from 'vitest';
import { FatalError } from '../model/migration-states.ts';
import { retryDelayMs } from './retry.ts';

const [PLAIN, SENTINEL] = [{ nodes: [{}] }, { nodes: [{}, { sentinel: {} }] }];
const broken = () => new SlotwiseError('node-unreachable', 'It is silent.');
const refused = (reply) => Object.assign(new SlotwiseError('node-unsupported', reply), { reply });

test.for([
  ['a first fault', PLAIN, broken(), 0, 250],
  ['a lasting one', PLAIN, broken(), 19_999, 4000],
  ['one that has lasted 20 s', PLAIN, broken(), 20_000, undefined],
  ['the same under Sentinel', SENTINEL, broken(), 20_000, 4000],
  ['one that has lasted two minutes there', SENTINEL, broken(), 120_000, undefined],
  ['a busy server', PLAIN, refused('BUSY'), 0, 250],
  ['a full one', PLAIN, refused('OOM command not allowed'), 0, undefined],
  ["another cluster's", PLAIN, new SlotwiseError('node-foreign', ''), 0, undefined],
  ['a fault that would come again', PLAIN, new FatalError(), 0, undefined],
])('the wait after %s', ([, cluster, error, waitedMs, delayMs]) =>
  expect(retryDelayMs(cluster, error, waitedMs)).toBe(delayMs),
);
