/** One run of a coordinator's process. Once it has crashed it hears nothing, though what it sent may still arrive. */
export class CoordinatorProcess {
  alive = true;
  pausedUntil = 0;
  /** Until this time it cannot reach the database. */
  cutOffUntil = 0;

  constructor(world) {
    const { loop } = (this.world = world);
    this.runtime = {
      now: () => loop.now,
      elapsed: () => loop.time,
      setTimer: (ms, run) => this.at(loop.time + ms, run),
      randomHex: () => loop.hex(),
      randomId: () => loop.hex(),
    };
  }

  /** Runs something inside the process at that time, or once it is no longer paused. Gives a function that cancels it. */
  at(time, run) {
    const { loop } = this.world;
    const attempt = () => {
      if (!this.alive) return false;
      if (loop.time < this.pausedUntil) return void (event = loop.at(this.pausedUntil, attempt));
      run();
      return true;
    };
    let event = loop.at(time, attempt);
    return () => void (event.run = undefined);
  }
}
