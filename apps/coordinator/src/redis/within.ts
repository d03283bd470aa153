/** What `work` gives, or undefined if it takes longer. The work goes on either way. */
export function within<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => resolve(undefined), ms).unref();
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
