/** Lets many callers share the runs of `work`, one run at a time. Each caller gets a run that began after its call. */
export function coalesce<T>(work: () => Promise<T>): () => Promise<T> {
  let running: Promise<T> | undefined;
  let next: Promise<T> | undefined;
  const start = () => {
    next = undefined;
    const run = work();
    const forget = () => void (running === run && (running = undefined));
    run.then(forget, forget);
    return (running = run);
  };
  return () => next ?? (running ? (next = running.then(start, start)) : start());
}
