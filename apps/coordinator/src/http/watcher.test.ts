import { Writable } from 'node:stream';
import { afterEach, expect, test, vi } from 'vitest';
import { Watcher } from './watcher.ts';

afterEach(() => vi.useRealTimers());

/** A watcher whose peer takes each frame only when `take` is called. */
function slowWatcher(caller = {}) {
  const written = [];
  let pending;
  const response = new Writable({
    highWaterMark: 1,
    write: (frame, _, done) => (written.push(frame.toString()), (pending = done)),
  });
  return { watcher: new Watcher(response, caller, { maps: 'changes' }), written, response, take: () => pending() };
}

const framesOf = (version) => ({
  version,
  whole: Buffer.from(`map ${version}`),
  change: { base: version - 1, frame: Buffer.from(`change ${version}`) },
});

test('a watcher that missed maps gets the newest whole, and changes again after it', () => {
  const { watcher, written, response, take } = slowWatcher();
  for (let version = 5; version <= 1000; version++) watcher.sendMap(framesOf(version));
  expect(response.writableLength).toBe('map 5'.length);
  take();
  take();
  watcher.sendMap(framesOf(1001));
  expect(written).toEqual(['map 5', 'map 1000', 'change 1001']);
});

test('a watcher is spent after a minute without reading, or when its session expires', () => {
  vi.useFakeTimers();
  const stalled = slowWatcher().watcher;
  const idle = slowWatcher().watcher;
  const signedIn = slowWatcher({ session: { expiresAt: Date.now() + 60_000 } }).watcher;
  stalled.sendMap(framesOf(5));
  vi.advanceTimersByTime(59_000);
  expect([stalled, idle, signedIn].map(({ isStalledOrExpired }) => isStalledOrExpired)).toEqual([false, false, false]);
  vi.advanceTimersByTime(2000);
  expect([stalled, idle, signedIn].map(({ isStalledOrExpired }) => isStalledOrExpired)).toEqual([true, false, true]);
});
