const READS_A_BATCH = /redis\.call\('MGET'/;
const WRITES_A_BATCH = /redis\.call\('MSET', unpack/;

/**
 * A migration's steps last milliseconds, so they are caught on the wire. A step is the first request of the
 * coordinator's to one `end` of a move that matches `mark`, once the step that it comes `after` has been seen.
 */
const SCAN_STEPS = {
  check: { end: 'source', mark: /modules\r\n/ },
  prepare: { end: 'target', mark: /FUNCTION\r\n\$4\r\nLIST/i },
  track: { end: 'source', mark: /TRACKING/ },
  copy: { end: 'target', mark: WRITES_A_BATCH },
  persist: { end: 'target', mark: /appendfsync/, after: 'copy' },
  'catch-up': { end: 'source', mark: READS_A_BATCH, after: 'persist' },
  verify: { end: 'target', mark: /sha1hex/ },
  /** The frozen map is out, and this retires the source's former user. */
  freeze: { end: 'source', mark: /-data-\S+\r\n\$5\r\nreset/, after: 'track' },
  drain: { end: 'source', mark: /slotwise:barrier/, after: 'freeze' },
  /** The last look at the target before the slots change owner. */
  commit: { end: 'target', mark: /stats\r\n\$12\r\ncommandstats/, after: 'drain' },
  /** The slots have changed owner, and the source is about to hear it. */
  publish: { end: 'source', mark: /"frozen":""/, after: 'commit' },
  'clean-up': { end: 'source', mark: /\r\nUNLINK\r\n|FLUSHDB/, after: 'publish' },
};

/** The steps in which the stream differs from the scan. The rest are shared, but for what the drain waits on. */
const STREAM_STEPS = {
  track: { end: 'source', mark: /\*1\r\n\$4\r\nSYNC/ },
  copy: { end: 'target', mark: /\$4\r\nMSET\r\n/ },
  'catch-up': { end: 'target', mark: /^\*1\r\n\$5\r\nMULTI/, after: 'copy' },
};
const STEPS = { scan: SCAN_STEPS, stream: { ...SCAN_STEPS, ...STREAM_STEPS } };

export const STEP_NAMES = Object.keys(SCAN_STEPS);
export const STEPS_OF_A_MOVER = [...Object.keys(STREAM_STEPS), 'drain'];
export const isBefore = (step, other) => STEP_NAMES.indexOf(step) < STEP_NAMES.indexOf(other);

function latch() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/**
 * Watches the coordinator's connections to both ends of a move, and for each of `aims` holds up the `request` or the
 * `reply` of its step. `next()` gives them as they spring: the `aim`, its `link`, the `trackers` that tell of the source's
 * writes, and `release`. `remove()` lets go of those that `next()` has not given.
 */
export function setTrap(ends, aims, mover) {
  const seen = new Set();
  const written = latch();
  const trackers = new Set();
  const traps = aims.map((aim) => ({ aim, sprung: latch(), released: latch() }));
  const waiting = new Set(traps);

  const inspector = (end) => (chunk, direction, link) => {
    const text = chunk.toString('latin1', 0, 8192);
    if (direction === 'reply') {
      if (mover === 'scan' && trackers.has(link) && ends.tags.some((tag) => text.includes(tag))) written.open();
      for (const trap of waiting) if (trap.link === link) trap.sprung.open(trap);
      return;
    }
    for (const [name, { end: its, mark, after }] of Object.entries(STEPS[mover])) {
      if (its !== end || seen.has(name) || (after && !seen.has(after)) || !mark.test(text)) continue;
      seen.add(name);
      if (name === 'track') trackers.add(link);
      if (name === 'catch-up') written.open();
      // There is something to catch up with only after a client has written.
      if (name === 'persist' && aims.some(({ step }) => step === 'catch-up')) link.hold('request', written.opened);
      const trap = traps.find(({ aim }) => aim.step === name);
      if (!trap) continue;
      const { side = 'request' } = trap.aim;
      trap.link = link;
      link.hold(side, trap.released.opened);
      if (side === 'request') trap.sprung.open(trap);
    }
  };

  for (const end of ['source', 'target']) ends[end].control.inspect = inspector(end);
  return {
    async next() {
      const trap = await Promise.race(Array.from(waiting, ({ sprung }) => sprung.opened));
      waiting.delete(trap);
      return { aim: trap.aim, link: trap.link, trackers, release: trap.released.open };
    },
    remove() {
      ends.source.control.inspect = ends.target.control.inspect = undefined;
      written.open();
      for (const { released } of waiting) released.open();
    },
  };
}
