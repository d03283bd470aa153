import { expect, test } from 'vitest';
import { TimeLeft } from './time-left.ts';

const BYTES = 40_000_000;
const TICK = 0.25;

/**
 * Plays a migration on a clock of its own. Each stage lasts some seconds, in which it copies or deletes a share of the
 * keys. It gives each prediction beside the time that was really left.
 */
function play(stages, planned, maxBytesPerSecond) {
  const timeLeft = new TimeLeft(planned, maxBytesPerSecond);
  const end = stages.reduce((sum, { seconds }) => sum + seconds, 0);
  const looks = [];
  let [at, copied, deleted] = [0, 0, 0];
  for (const { seconds, copies = 0, deletes = 0 } of stages) {
    for (let tick = 0; tick < seconds / TICK; tick++) {
      at += TICK;
      copied += (copies * TICK) / seconds;
      deleted += (deletes * TICK) / seconds;
      const reading = { at: at * 1000, bytes: copied * BYTES, copied: copied > 0.9999 ? 1 : copied, deleted };
      looks.push({ at, shown: timeLeft.after(reading), left: end - at });
    }
  }
  return looks;
}

const misses = (looks) => looks.filter(({ shown, left }) => Math.abs(shown - left) > Math.max(3, left / 4));
const shareShown = (looks) => looks.filter(({ shown }) => shown !== undefined).length / looks.length;

test.for([
  [
    'a rate limit',
    [
      { seconds: 40, copies: 1 },
      { seconds: 0.5, deletes: 1 },
    ],
    { copy: 0.4, cleanUp: 0.2 },
    1e6,
  ],
  [
    'a rate limit and a slow start',
    [{ seconds: 2 }, { seconds: 1.5, copies: 0.0125 }, { seconds: 39.5, copies: 0.9875 }],
    { copy: 0.4, cleanUp: 0.2 },
    1e6,
  ],
  [
    'a clean-up that outlasts the copy',
    [
      { seconds: 10, copies: 1 },
      { seconds: 30, deletes: 1 },
    ],
    { copy: 10, cleanUp: 28 },
  ],
  [
    'a machine four times slower than planned',
    [
      { seconds: 40, copies: 1 },
      { seconds: 20, deletes: 1 },
    ],
    { copy: 10, cleanUp: 5 },
  ],
  [
    'a pace that wavers',
    Array.from({ length: 40 }, (_, index) => ({ seconds: 0.5 + (index % 2) / 4, copies: 1 / 40 })),
    { copy: 20, cleanUp: 0.2 },
  ],
])('the time left is within 25%% or 3 s under %s', ([, stages, planned, limit]) => {
  const looks = play(stages, planned, limit);
  expect(misses(looks)).toEqual([]);
  expect(shareShown(looks)).toBeGreaterThan(0.85);
});

test('it follows a lasting change of pace', () => {
  const looks = play(
    [
      { seconds: 10, copies: 0.5 },
      { seconds: 40, copies: 0.5 },
    ],
    { copy: 20, cleanUp: 0 },
  );
  expect(misses(looks.filter(({ at }) => at > 25))).toEqual([]);
});

test('none is shown while the hand-over drags on, and one again once keys are deleted', () => {
  const looks = play([{ seconds: 10, copies: 1 }, { seconds: 30 }, { seconds: 10, deletes: 1 }], {
    copy: 10,
    cleanUp: 10,
  });
  expect(shareShown(looks.filter(({ at }) => at > 13 && at <= 40))).toBe(0);
  const cleanUp = looks.filter(({ at, left }) => at > 40 && left > 0);
  expect([shareShown(cleanUp), misses(cleanUp)]).toEqual([1, []]);
});
