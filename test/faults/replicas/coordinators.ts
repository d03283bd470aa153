/** All the coordinators of a bed as one thing, which the faults of several nodes may kill and start. Each happens once. */
export function coordinatorsOf({ standbys: { coordinators, postgres } }) {
  let [killed, started] = [];
  async function start() {
    await killed;
    if (!postgres.running) await postgres.start();
    await Promise.all(coordinators.map((coordinator) => coordinator.start()));
  }
  return {
    kill: ({ withDatabase } = {}) =>
      (killed ??= Promise.all([...coordinators, ...(withDatabase ? [postgres] : [])].map((each) => each.kill()))),
    start: () => (started ??= start()),
  };
}
